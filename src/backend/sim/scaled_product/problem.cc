#include "backend/sim/scaled_product/problem.h"

#include "core/error.h"
#include "engine/exact_product.h"
#include "engine/integer_product.h"

namespace opsnn::sim::scaled {
namespace {

using Group = GroupedProductProblem::Group;
using Cut = GroupedProductProblem::Cut;
using Nibbles = Products::Nibbles;

void ExpectFewProducts(int64_t count) {
  constexpr int64_t kMost = 1 << 16;
  if (count > kMost)
    Fail(Fault::kUnsupported, "the plan lists at most ", kMost, " products, given ", count);
}

Origin AddAxes(Products& p, Slot slot, DType dtype, const std::byte* data,
               std::vector<GlobalAxis> axes, Nibbles nibbles = Nibbles::kNone) {
  using enum GlobalTensor::Role;
  GlobalTensor tensor{kSlotNames[slot],
                      slot != kOut    ? kInput
                      : p.accumulates ? kInOut
                                      : kOutput,
                      dtype, const_cast<std::byte*>(data), std::move(axes)};
  if (p.accumulates) tensor.writes = GlobalTensor::Coverage::kAtMostOnce;
  tensor.shows_shares = slot == kOut;
  p.uses.push_back({slot, nibbles});
  return {AddTensor(p.tensors, std::move(tensor))};
}

Origin AddMatrices(Products& p, Slot slot, const Matrix& x, int64_t rows, int64_t columns,
                   const GlobalAxis& batch = PlainAxis(1, 0)) {
  if (x.data == nullptr && slot > kOut) return {};
  return AddAxes(p, slot, x.dtype, x.data,
                 {batch, PlainAxis(rows, x.row_stride), PlainAxis(columns, x.column_stride)});
}

// Codes of four bits are copied as bytes.
Origin AddCodes(Products& p, Slot slot, const QuantizedMatrix& x, int64_t rows, int64_t columns,
                const GlobalAxis& batch) {
  const std::byte* const data = rows > 0 && columns > 0 ? x.ByteOf(x.first) : nullptr;
  if (x.dtype == kInt8 || data == nullptr) {
    return AddAxes(p, slot, kInt8, data,
                   {batch, PlainAxis(rows, x.row_stride), PlainAxis(columns, x.column_stride)});
  }
  using enum QuantizedMatrix::Words;
  const bool is_down = x.words == kDown || (x.words == kNone && rows > 1 && x.row_stride == 1);
  const int64_t length = is_down ? rows : columns,
                stride = is_down ? x.row_stride : x.column_stride;
  bool is_whole = x.first % 2 == 0 && (x.words != kNone || stride == 1 || length == 1);
  const auto halved = [&](const GlobalAxis& axis) {
    GlobalAxis bytes;
    for (int k = 0; k < axis.rank(); ++k) {
      is_whole &= axis[k].size == 1 || axis[k].strides[0] % 2 == 0;
      bytes.Add(axis[k].size, {axis[k].strides[0] / 2});
    }
    bytes.Merge();
    return bytes;
  };
  GlobalAxis pairs;
  pairs.Add(x.words == kNone ? CeilDiv(length, 2) : 4, {1});
  if (x.words != kNone) pairs.Add(length / 8, {stride / 2});
  pairs.Merge();
  const GlobalAxis lines =
      halved(is_down ? PlainAxis(columns, x.column_stride) : PlainAxis(rows, x.row_stride));
  std::vector<GlobalAxis> axes = {halved(batch), is_down ? pairs : lines, is_down ? lines : pairs};
  if (!is_whole) {
    Fail(Fault::kUnsupported,
         "int4 needs rows or columns that are contiguous from the start of a byte, given strides ",
         x.row_stride, " and ", x.column_stride, " from element ", x.first);
  }
  return AddAxes(p, slot, kInt8, data, std::move(axes),
                 is_down ? Nibbles::kDown : Nibbles::kAcross);
}

template <size_t kOperands>
GlobalAxis AxisOfOperand(const Axes<kOperands>& axes, size_t operand) {
  GlobalAxis own;
  for (int k = 0; k < axes.rank(); ++k) own.Add(axes[k].size, {axes[k].strides[operand]});
  own.Merge();
  return own;
}

// Lists a product for each entry of the batch, in whichever of the tensors have one.
void ListBatch(Products& p, Product one, int64_t count) {
  ExpectFewProducts(count);
  for (int64_t entry = 0; entry < count; ++entry) {
    for (Origin& origin : one.origins) {
      if (origin && p.tensors[origin.tensor].axes[0].size() > 1) origin.batch = entry;
    }
    p.list.push_back(one);
  }
}

Product ProductOfGroup(const Products& all, const Group& group) {
  const GroupedProductProblem& p = all.grouped;
  Product one{.is_padding = group.number == Group::kLeftOver};
  const auto origin = [&](Slot slot, bool has_own_tensor) -> Origin& {
    const int first = all.first_tensors[slot];
    return one.origins[slot] = {
               first + (first >= 0 && has_own_tensor ? static_cast<int>(group.number) : 0)};
  };
  const auto size_of = [&](const Origin& x, int axis) {
    return all.tensors[x.tensor].axes[axis].size();
  };
  Origin& out = origin(kOut, !p.joined);
  if (p.joined) out.row = group.first;
  one.size = {group.count, size_of(out, 2), 0};
  one.group = 1;
  if (one.is_padding) return one;

  Origin& left = origin(kLeft, p.cut == Cut::kNone);
  Origin& right = origin(kRight, p.weight.tensors.size() > 1);
  if (p.weight.stacked) right.batch = group.number;
  one.size.depth = size_of(left, 2);
  if (p.cut == Cut::kDepth) {
    one.size = {size_of(left, 1), one.size.columns, group.count};
    left.column = group.first;
    if (p.joined) right.row = group.first;
    const bool is_stacked = p.out[0].rank == 3;
    if (p.joined)
      out = {out.tensor, is_stacked ? group.number : 0,
             is_stacked ? 0 : group.number * one.size.rows};
  } else if (p.cut == Cut::kRows) {
    left.row = group.first;
  } else {
    one.size.rows = size_of(left, 1);
  }
  origin(kRowScale, p.cut == Cut::kNone).row = left.row;
  for (const Slot slot : {kScale, kOffset, kBias}) {
    Origin& numbers = origin(slot, !p.bias.stacked);
    if (p.bias.stacked) numbers.batch = group.number;
  }
  const Origin& scale = one.origins[kScale];
  one.group =
      std::max<int64_t>(one.size.depth / (scale ? std::max<int64_t>(size_of(scale, 1), 1) : 1), 1);
  return one;
}

// `next` gives the group after one, for an entry of the list.
std::vector<Product> ListGroups(const Products& all, const auto& next) {
  const GroupedProductProblem& p = all.grouped;
  std::vector<Product> list;
  Group group{};
  for (int64_t entry = 0, length = p.list_length(); entry <= length; ++entry) {
    group = entry < length ? next(group, entry) : p.LeftOver(group);
    if (entry == length && group.count == 0) break;
    const Product one = ProductOfGroup(all, group);
    if (one.size.rows > 0 && one.size.columns > 0 && (!p.accumulates || one.size.depth > 0))
      list.push_back(one);
  }
  return list;
}

}  // namespace

std::vector<Product> Products::ListBy(const SmallTable& table) const {
  GroupedProductProblem p = grouped;
  p.list = table;
  return ListGroups(*this,
                    [&](const Group& previous, int64_t entry) { return p.After(previous, entry); });
}

Products GroupedProducts(const Call& call) {
  const auto p = Lower<GroupedProductProblem>(call);
  ExpectFewProducts(std::max(p.list_length(), p.group_count));
  Products all{.accumulates = p.accumulates, .group_activation = p.activation, .grouped = p};
  all.first_tensors.fill(-1);
  if (p.x[0].dtype == kInt8) all.method = Products::Method::kExact;
  if (p.weight_scale) all.method = Products::Method::kExpandedWeights;
  const auto add_each = [&](Slot slot, std::span<const TensorView> views, const auto& add) {
    if (!views.empty()) all.first_tensors[slot] = static_cast<int>(all.tensors.size());
    for (size_t k = 0; k < views.size(); ++k) add(views[k], k);
  };
  const auto add_matrices = [&](Slot slot, std::span<const TensorView> views, bool is_stacked,
                                bool turns) {
    add_each(slot, views, [&](const TensorView& x, size_t) {
      const uint32_t last = 1U << (x.rank - 1), batch = is_stacked ? 1 : 0;
      const GlobalAxis rows = JoinedAxis(x, ~(last | batch)), columns = JoinedAxis(x, last);
      AddAxes(all, slot, x.dtype, DataOf(x),
              {JoinedAxis(x, batch), turns ? columns : rows, turns ? rows : columns});
    });
  };
  const auto width_of = [&](size_t k) { return WidthOf(p.out[p.joined ? 0 : k]); };
  add_matrices(kLeft, p.x, false, p.turns_x);
  add_matrices(kOut, p.out, p.cut == Cut::kDepth && p.joined && p.out[0].rank == 3, false);
  if (all.method == Products::Method::kFloats) {
    add_matrices(kRight, p.weight.tensors, p.weight.stacked, p.turns_weight);
  } else {
    add_each(kRight, p.weight.tensors, [&](const TensorView& x, size_t k) {
      const int64_t depth = WidthOf(p.x[p.cut == Cut::kNone ? k : 0]);
      const int place = x.dims[x.rank - 2] == depth ? 1 : 2;
      AddCodes(all, kRight, CodesOf(x, place), depth,
               x.size > 0 ? CodeShapeOf(x, place)[x.rank - 1] : 0,
               PlainAxis(p.weight.stacked ? x.dims[0] : 1, CodeStrideFromEnd(x, 3)));
    });
  }
  add_each(kRowScale, p.row_scale, [&](const TensorView& x, size_t) {
    AddAxes(all, kRowScale, x.dtype, DataOf(x),
            {PlainAxis(1, 0), JoinedAxis(x, 1), PlainAxis(1, 0)});
  });
  const auto add_numbers = [&](Slot slot, const PerGroup& numbers) {
    add_each(slot, numbers.tensors, [&](const TensorView& x, size_t k) {
      const Matrix first = numbers[static_cast<int64_t>(k)];
      const int64_t rows = x.rank == (numbers.stacked ? 3 : 2) ? x.dims[x.rank - 2] : 1;
      int64_t width = p.group_count > 0 ? width_of(k) : 0;
      for (size_t g = 0; numbers.stacked && g < p.out.size(); ++g)
        width = std::max(width, width_of(g));
      AddAxes(all, slot, x.dtype, first.data,
              {JoinedAxis(x, numbers.stacked ? 1 : 0), PlainAxis(rows, first.row_stride),
               PlainAxis(width, first.column_stride)});
    });
  };
  add_numbers(kScale, p.weight_scale ? p.weight_scale : p.scale);
  add_numbers(kOffset, p.weight_offset);
  add_numbers(kBias, p.bias);
  if (!p.list) {
    all.list = all.ListBy(p.list);
    return all;
  }

  const Matrix table = p.list.matrix();

  GlobalAxis entries;
  entries.Add(p.list.columns(), {table.column_stride});
  entries.Add(p.list.rows(), {table.row_stride});
  entries.Merge();
  all.group_list = AddTensor(
      all.tensors, {"groupList", GlobalTensor::Role::kInput, table.dtype, table.data, {entries}});
  all.list = ListGroups(all, [&](const Group& previous, int64_t entry) {
    const int64_t number = entry % std::max<int64_t>(p.group_count, 1);
    if (p.group_count == 0) return Group{Group::kLeftOver, 0, 0};
    Group group = p.Largest(number);
    const int64_t first = previous.first + previous.count;
    if (p.cut == Cut::kNone) return Group{number, p.joined ? first : 0, group.count};
    const int64_t length =
        all.tensors[all.first_tensors[kLeft]].axes[p.cut == Cut::kRows ? 1 : 2].size();
    if (p.joined) return Group{number, first, CeilDiv(length - first, p.list_length() - entry)};
    if (group.count > length - first)
      Fail(Fault::kUnsupported, "no list fits groups that are longer than ", length, " in all");
    return Group{number, first, group.count};
  });
  return all;
}

Products QuantizedProducts(const Call& call) {
  const auto p = Lower<QuantizedProductProblem>(call);
  const auto [m, n, k] = p.size;
  Products all{.method = Products::Method::kExpandedWeights};
  if (m == 0 || n == 0) return all;
  Product one{p.size, p.right.group};
  const int64_t groups = CeilDiv(k, one.group);
  one.origins[kLeft] = AddMatrices(all, kLeft, p.left, m, k, AxisOfOperand(p.batch, 0));
  one.origins[kRight] = AddCodes(all, kRight, p.right, k, n, AxisOfOperand(p.batch, 1));
  one.origins[kOut] = AddMatrices(all, kOut, p.out, m, n, AxisOfOperand(p.batch, 2));
  one.origins[kScale] = AddMatrices(all, kScale, p.right.scale, groups, n);
  one.origins[kOffset] = AddMatrices(all, kOffset, p.right.offset, groups, n);
  one.origins[kBias] = AddMatrices(all, kBias, p.bias, 1, n);
  one.origins[kOutScale] = AddMatrices(all, kOutScale, p.out_scale, 1, n);
  one.origins[kOutOffset] = AddMatrices(all, kOutOffset, p.out_offset, 1, n);
  ListBatch(all, one, p.batch.size());
  return all;
}

Products ExactProducts(const Call& call) {
  const auto p = Lower<ExactProductProblem>(call);
  const auto [m, n, k] = p.size;
  Products all{.method = Products::Method::kExact,
               .sums_by_group = p.has_groups(),
               .activation = p.activation};
  if (m == 0 || n == 0) return all;
  Product one{p.size, p.right.group};
  const int64_t groups = std::max<int64_t>(CeilDiv(k, one.group), 1);
  one.origins[kLeft] = AddCodes(all, kLeft, p.left, m, k, AxisOfOperand(p.batch, 0));
  one.origins[kRight] = AddCodes(all, kRight, p.right, k, n, AxisOfOperand(p.batch, 1));
  one.origins[kRowScale] =
      AddMatrices(all, kRowScale, p.left.scale, m, 1, AxisOfOperand(p.batch, 2));
  one.origins[kBias] = AddMatrices(all, kBias, p.bias, 1, n, AxisOfOperand(p.batch, 3));
  one.origins[kOut] = AddMatrices(all, kOut, p.out, m, n, AxisOfOperand(p.batch, 4));
  one.origins[kScale] = AddMatrices(all, kScale, p.right.scale, groups, n);
  one.origins[kOffset] = AddMatrices(all, kOffset, p.zero_points, groups, n);
  one.origins[kShift] = AddMatrices(all, kShift, p.shift, 1, n);
  ListBatch(all, one, p.batch.size());
  return all;
}

Products IntegerProducts(const Call& call) {
  if (call.op->program != nullptr) Fail(Fault::kUnsupported, "it runs no program on the results");
  const auto p = Lower<IntegerProductProblem>(call);
  const int64_t n = p.size.columns, k = p.size.depth;
  Products all{.method = Products::Method::kRoundedLeft, .sums_by_group = true};
  if (p.size.rows == 0 || n == 0) return all;
  const GlobalAxis single = PlainAxis(1, 0);
  const TensorView &codes = *p.right.codes, &scales = *p.right.scales;
  Product one{{p.rows.size(), n, k}, kGroupDepth};
  one.origins[kLeft] =
      AddAxes(all, kLeft, p.left.dtype, p.left.data,
              {single, AxisOfOperand(p.rows, 0), PlainAxis(k, p.left.column_stride)});
  one.origins[kOut] =
      AddAxes(all, kOut, p.out.dtype, p.out.data,
              {single, AxisOfOperand(p.rows, 1), PlainAxis(n, p.out.column_stride)});
  one.origins[kRight] = AddAxes(all, kRight, kInt8, DataOf(codes),
                                {single, JoinedAxis(codes, 0b10110), JoinedAxis(codes, 0b01001)},
                                p.right.bits() == 4 ? Nibbles::kDown : Nibbles::kNone);
  one.origins[kScale] = AddAxes(all, kScale, scales.dtype, DataOf(scales),
                                {single, JoinedAxis(scales, 0b010), JoinedAxis(scales, 0b101)});
  one.origins[kDepthFactor] = AddMatrices(all, kDepthFactor, p.factors, 1, k);
  one.origins[kBias] = AddMatrices(all, kBias, p.bias, 1, n);
  all.list.push_back(one);
  return all;
}

}  // namespace opsnn::sim::scaled
