#include "engine/grouped_product.h"

#include "core/error.h"

namespace opsnn {
namespace {

int64_t CutLength(const GroupedProductProblem& p) {
  const bool by_columns = (p.cut == GroupedProductProblem::Cut::kDepth) != p.turns_x;
  return p.x[0].dims[by_columns ? 1 : 0];
}

// The length that a group must have because it has a tensor of its own, or -1.
int64_t OwnLength(const GroupedProductProblem& p, int64_t group) {
  using enum GroupedProductProblem::Cut;
  if (p.cut == kNone) return p.x[group].dims[0];
  if (p.joined) return -1;
  const TensorView& weight = p.weight.HolderOf(group);
  return p.cut == kRows ? p.out[group].dims[0] : weight.dims[weight.rank - 2];
}

}  // namespace

Matrix PerGroup::operator[](int64_t group) const {
  if (tensors.empty()) return {};
  const TensorView& holder = HolderOf(group);
  Matrix matrix = MatrixOf(holder);
  if (!stacked) return matrix;
  if (holder.rank < 3) matrix.row_stride = 0;
  if (holder.rank < 2) matrix.column_stride = 0;
  return matrix.Moved(group * StepOf(holder, 0));
}

GroupedProductProblem::Group GroupedProductProblem::After(const Group& previous,
                                                          int64_t entry) const {
  const bool pairs = list_form == ListForm::kPairs;
  const int64_t number = list && pairs ? list.IntegerIn(2 * entry, 0, group_count - 1) : entry;
  const int64_t first = previous.first + previous.count, own = OwnLength(*this, number);
  if (!list && ends.empty()) return {number, joined ? first : 0, own};

  const int64_t given = list ? list.Integer(pairs ? 2 * entry + 1 : entry) : ends[entry];
  const int64_t base = list_form == ListForm::kEnds ? first : 0;
  const int64_t room = cut == Cut::kNone ? own : CutLength(*this) - first;
  const int64_t least = std::max<int64_t>(own, 0), most = own >= 0 ? std::min(own, room) : room;
  if (given < base + least || given > base + most) {
    Refuse("groupList: expected ", list_form == ListForm::kEnds ? "an end" : "a size", " of ",
           base + least, least < most ? Concat(" to ", base + most) : "",
           least > most ? ", which x is too short for," : "", " in entry ", entry, ", given ",
           given);
  }
  return {number, first, given - base};
}

GroupedProductProblem::Group GroupedProductProblem::LeftOver(const Group& last) const {
  const int64_t first = last.first + last.count;
  return {Group::kLeftOver, first, cut == Cut::kRows && joined ? CutLength(*this) - first : 0};
}

GroupedProductProblem::Product GroupedProductProblem::ProductOf(const Group& group,
                                                                int64_t product) const {
  if (group.number == Group::kLeftOver) {
    if (group.count == 0 || out[0].size == 0) return {};
    return {{group.count, WidthOf(out[0]), 0},    1, {}, {}, {},
            MatrixOf(out[0]).From(group.first, 0)};
  }
  const TensorView& from = x[cut == Cut::kNone ? group.number : 0];
  const TensorView& to = out[joined ? 0 : group.number];
  if (to.size == 0) return {};
  const Matrix right = weight[cut == Cut::kDepth && joined ? 0 : group.number];
  Product one{{group.count, WidthOf(to), WidthOf(from)},
              1,
              turns_x ? MatrixOf(from).Transposed() : MatrixOf(from),
              turns_weight ? right.Transposed() : right,
              bias[group.number],
              MatrixOf(to)};
  if (cut == Cut::kDepth) {
    one.size.rows = from.dims[turns_x ? 1 : 0];
    one.size.depth = group.count;
    one.left = one.left.From(0, group.first);
    if (joined) {
      one.right = one.right.From(group.first, 0);
      one.out = one.out.Moved(group.number * StepOf(to, 0) * (to.rank == 2 ? one.size.rows : 1));
    }
  } else if (from.rank == 2) {
    if (cut == Cut::kRows) one.left = one.left.From(group.first, 0);
    if (joined) one.out = one.out.From(group.first, 0);
  } else {
    Axes<2> rows;
    for (int axis = from.rank - 2; axis >= 0; --axis) {
      rows.Add(from.dims[axis], {StepOf(from, axis), StepOf(to, axis)});
    }
    rows.Merge();
    one.size.rows = rows[0].size;
    one.count = rows.size() / one.size.rows;
    one.left.row_stride = rows[0].strides[0];
    one.out.row_stride = rows[0].strides[1];
    const Axes<2>::Offsets at = rows.OffsetsOf(product * one.size.rows);
    one.left = one.left.Moved(at[0]);
    one.out = one.out.Moved(at[1]);
  }
  if (accumulates) one.addend = one.out;
  if (one.size.rows == 0 || (accumulates && one.size.depth == 0)) one.count = 0;
  // The stride along an axis of size 1 means nothing, so it may as well say contiguous.
  if (one.size.depth == 1) one.left.column_stride = 1;
  if (one.size.columns == 1) one.right.column_stride = one.out.column_stride = 1;
  return one;
}

GroupedProductProblem::Group GroupedProductProblem::Largest(int64_t number) const {
  return {number, 0, cut != Cut::kNone && joined ? CutLength(*this) : OwnLength(*this, number)};
}

GroupedProductProblem::Bounds GroupedProductProblem::bounds() const {
  Bounds all{};
  // If the list decides the sizes, they add up to the largest.
  const bool shared = cut != Cut::kNone && joined;
  for (int64_t g = 0; g < (shared ? std::min<int64_t>(group_count, 1) : group_count); ++g) {
    const Product one = ProductOf(Largest(g));
    if (one.count == 0) continue;
    const auto [rows, columns, depth] = one.size;
    all.most = {std::max(all.most.rows, rows), std::max(all.most.columns, columns),
                std::max(all.most.depth, depth)};
    all.flops += one.size.Flops() * static_cast<double>(one.count);
    all.weights +=
        1.0 * columns * depth * (shared && cut == Cut::kRows ? std::min(group_count, rows) : 1);
  }
  return all;
}

}  // namespace opsnn
