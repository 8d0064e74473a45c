#include "backend/sim/scaled_product/kernel.h"

#include <cfloat>
#include <cmath>
#include <cstring>

#include "backend/cpu/coding/loops.h"
#include "backend/cpu/coding/scales.h"
#include "backend/cpu/convert.h"
#include "backend/cpu/experts/loops.h"
#include "engine/integer_product.h"
#include "math/element.h"

namespace opsnn::sim::scaled {
namespace {

using Method = Products::Method;
using Operand = Core::Operand;

class TileMultiplier {
 public:
  TileMultiplier(QueueMaker& queues, const Products& products, const Extremes& most,
                 const TilePlan& plan)
      : core_(queues.core),
        p_(products),
        plan_(plan),
        pitch_(RoundUp(plan.columns, cpu::kRowPadding)) {
    const int64_t m = plan.rows, n = plan.columns, k = plan.depth, depth = plan.buffers;
    const auto make = [&](Slot slot, int64_t elements, Space space = kUnified) {
      if (most.dtypes[slot])
        queues_[slot] = queues.Make(kSlotNames[slot], *most.dtypes[slot], elements, depth, space);
    };
    // Codes that the matrix unit cannot take as they are go through the unified buffer.
    const bool rounds = p_.method == Method::kRoundedLeft,
               expands = p_.method == Method::kExpandedWeights;
    decodes_[kLeft] = rounds || most.has_nibbles[kLeft];
    decodes_[kRight] = expands || most.has_nibbles[kRight];
    make(kLeft, m * k, decodes_[kLeft] ? kUnified : kOperands);
    make(kRight, k * n, decodes_[kRight] ? kUnified : kOperands);
    if (decodes_[kLeft])
      decoded_[kLeft] = queues.Make("left codes", kInt8, m * k, depth, kOperands);
    if (decodes_[kRight])
      decoded_[kRight] =
          queues.Make("weights", expands ? kFloat32 : kInt8, k * n, depth, kOperands);
    if (rounds)
      group_scales_ = queues.Make("left scales", kFloat32, m * CeilDiv(k, kGroupDepth), depth);
    sum_queue_ =
        queues.Make("sums", p_.sums_codes() ? kInt32 : kFloat32, m * pitch_, depth, kAccumulators);
    if (p_.sums_by_group)
      total_queue_ = queues.Make("totals", kFloat32, m * pitch_, 1, kAccumulators);
    make(kOut, plan.strip_rows * n);
    if (p_.accumulates && most.dtypes[kOut])
      addends_ = queues.Make("addends", *most.dtypes[kOut], plan.strip_rows * n, depth);
    make(kRowScale, m);
    make(kDepthFactor, k);
    for (int slot = kScale; slot < kSlots; ++slot)
      make(static_cast<Slot>(slot), (slot <= kOffset ? most.groups : 1) * n);
    const int64_t rows = queues.Make("rows in float32", kFloat32, kFloatRows * pitch_, 1);
    if (core_ != nullptr) float_rows_ = core_->local().Acquire(rows);
  }

  void Run(const Product& product, const GemmPart& tile) {
    product_ = &product;
    tile_ = tile;
    const int64_t depth = product.size.depth, elements = tile.rows * pitch_;
    for (int slot = kScale; slot < kSlots; ++slot) {
      const int64_t rows = slot > kOffset ? 1
                           : p_.method == Method::kExact && !p_.sums_by_group
                               ? 1
                               : CeilDiv(depth, product.group);
      Hold(static_cast<Slot>(slot), {0, rows, tile.first_column, tile.columns});
    }
    Hold(kRowScale, {tile.first_row, tile.rows, 0, 1});
    if (p_.sums_by_group) totals_ = Zeros(total_queue_, elements);
    for (int64_t first = 0; first < depth; first += plan_.depth)
      MultiplyDepths(first, std::min(plan_.depth, depth - first));
    const Buffer sums = p_.sums_by_group ? totals_
                        : depth > 0      ? core_->Passed(sums_)
                                         : Zeros(sum_queue_, elements);
    for (int64_t row = 0; row < tile.rows; row += plan_.strip_rows)
      FinishStrip(sums, row, std::min(plan_.strip_rows, tile.rows - row));
    core_->Release(sums);
    for (std::optional<Held>& held : held_) {
      if (held) core_->Release(held->buffer);
      held.reset();
    }
  }

 private:
  // The rows that the vector unit works in.
  enum FloatRow { kScales, kOffsets, kBiases, kResults, kFloatRows };

  struct Held {
    Buffer buffer;
    int64_t rows, columns;
    const Operand* operand = nullptr;  // In the present step.
  };

  const cpu::Loops& loops() const { return cpu::LoopsFor(isa()); }
  const cpu::CodingLoops& steps() const { return cpu::CodingLoopsFor(isa()); }
  Isa isa() const { return core_->machine().settings.isa; }
  DType DTypeOf(Slot slot) const { return core_->tensor(product_->origins[slot].tensor).dtype; }
  Products::Nibbles NibblesOf(Slot slot) const {
    return p_.uses[product_->origins[slot].tensor].nibbles;
  }
  float* Row(const Operand& rows, FloatRow row) const {
    return ElementsIn<float>(rows) + row * pitch_;
  }

  GlobalBox BoxOf(Slot slot, const GemmPart& part) const {
    const Origin& origin = product_->origins[slot];
    const auto span = [](int64_t first, int64_t count, bool in_pairs) {
      return in_pairs ? Span{first / 2, CeilDiv(count, 2)} : Span{first, count};
    };
    using enum Products::Nibbles;
    return {origin.tensor,
            {{origin.batch, 1},
             span(origin.row + part.first_row, part.rows, NibblesOf(slot) == kDown),
             span(origin.column + part.first_column, part.columns, NibblesOf(slot) == kAcross)}};
  }

  Buffer Load(int64_t queue, Slot slot, const GemmPart& part) const {
    const Buffer buffer = core_->local().Acquire(queue, DTypeOf(slot));
    core_->CopyIn(buffer, BoxOf(slot, part));
    return core_->Passed(buffer);
  }

  void Hold(Slot slot, const GemmPart& part) {
    if (product_->origins[slot] && part.rows > 0)
      held_[slot] = {Load(queues_[slot], slot, part), part.rows, part.columns};
  }

  // Returns the rows in float32.
  const Operand& AddHeld(VectorStep& step, std::initializer_list<Slot> slots) {
    for (const Slot slot : slots) {
      if (std::optional<Held>& held = held_[slot])
        held->operand = &step.Reads(held->buffer, held->rows * held->columns);
    }
    return step.Writes(float_rows_, kFloatRows * pitch_);
  }

  // Without data if the product lacks the slot.
  Matrix Numbers(Slot slot, int64_t row = 0) const {
    const std::optional<Held>& held = held_[slot];
    return held ? Matrix{held->operand->data, held->operand->dtype, held->columns, 1}.From(row, 0)
                : Matrix{};
  }

  Buffer Zeros(int64_t queue, int64_t count) const {
    VectorStep step;
    const Operand& zeros = step.Writes(core_->local().Acquire(queue), count);
    if (step.Run(*core_, count, 1)) std::memset(zeros.data, 0, count * SizeOf(zeros.dtype));
    return zeros.buffer;
  }

  void MultiplyDepths(int64_t first, int64_t count) {
    const Buffer left = LoadOperand(kLeft, {tile_.first_row, tile_.rows, first, count});
    const Buffer right = LoadOperand(kRight, {first, count, tile_.first_column, tile_.columns});
    const int64_t depth = product_->size.depth, group = p_.sums_by_group ? product_->group : depth;
    for (int64_t at = first, end = 0; at < first + count; at = end) {
      const int64_t group_end = std::min(at - at % group + group, depth);
      end = std::min(group_end, first + count);
      // With zero points, each piece of a group is scaled while its left operand is at hand.
      const bool is_piecewise = p_.sums_by_group && held_[kOffset];
      const bool continues = at % group != 0 && !is_piecewise;
      if (!continues) sums_ = core_->local().Acquire(sum_queue_);
      const MatrixStep step{
          sums_, MatrixOperand::Strided(left.From(at - first), tile_.rows, end - at, count),
          MatrixOperand::Strided(right.From((at - first) * tile_.columns), end - at, tile_.columns,
                                 tile_.columns),
          continues, pitch_};
      core_->Multiply(step);
      if (p_.sums_by_group && (is_piecewise || end == group_end))
        AddGroup(at / group, left, count, at - first, end - at);
    }
    core_->Release(left);
    core_->Release(right);
    if (p_.method == Method::kRoundedLeft) core_->Release(left_scales_);
  }

  Buffer LoadOperand(Slot slot, const GemmPart& part) {
    const Buffer given = Load(queues_[slot], slot, part);
    if (!decodes_[slot]) return given;
    VectorStep step;
    const Operand& to =
        step.Writes(core_->local().Acquire(decoded_[slot]), part.rows * part.columns);
    const Operand& from = step.Reads(given, BoxOf(slot, part).room());
    if (slot == kLeft && p_.method == Method::kRoundedLeft) {
      RoundLeft(step, part, from, to);
    } else {
      Decode(step, slot, part, from, to);
    }
    core_->Release(given);
    return core_->Passed(to.buffer);
  }

  // To int8, or else to the numbers that the codes stand for.
  void Decode(VectorStep& step, Slot slot, const GemmPart& part, const Operand& from,
              const Operand& to) {
    const bool expands = p_.method == Method::kExpandedWeights;
    const Products::Nibbles nibbles = NibblesOf(slot);
    using enum Products::Nibbles;
    const Operand* const rows = expands ? &AddHeld(step, {kScale, kOffset}) : nullptr;
    if (!step.Run(*core_, part.rows * part.columns, (expands ? 3 : 0) + (nibbles != kNone ? 2 : 0)))
      return;
    const int64_t n = part.columns, bytes = nibbles == kAcross ? CeilDiv(n, 2) : n;
    for (int64_t i = 0; i < part.rows; ++i) {
      const int8_t* const line = ElementsIn<int8_t>(from) + (nibbles == kDown ? i / 2 : i) * bytes;
      const auto code = [&](int64_t j) -> int {
        if (nibbles == kNone) return line[j];
        const auto pair = static_cast<uint8_t>(line[nibbles == kAcross ? j / 2 : j]);
        return ((pair >> (nibbles == kAcross ? j : i) % 2 * 4 & 0xf) ^ 8) - 8;
      };
      if (!expands) {
        for (int64_t j = 0; j < n; ++j)
          ElementsIn<int8_t>(to)[i * n + j] = static_cast<int8_t>(code(j));
        continue;
      }
      float *const scales = Row(*rows, kScales), *const offsets = Row(*rows, kOffsets);
      if (const int64_t depth = part.first_row + i; i == 0 || depth % product_->group == 0) {
        cpu::ReadScales(loops(), Numbers(kScale, depth / product_->group),
                        Numbers(kOffset, depth / product_->group), n, scales, offsets);
      }
      for (int64_t j = 0; j < n; ++j)
        ElementsIn<float>(to)[i * n + j] = (static_cast<float>(code(j)) + offsets[j]) * scales[j];
    }
  }

  // Each group becomes multiples of 1/127 of its largest magnitude.
  void RoundLeft(VectorStep& step, const GemmPart& part, const Operand& from, const Operand& to) {
    const int64_t groups = CeilDiv(part.columns, kGroupDepth);
    left_scales_ = core_->local().Acquire(group_scales_);
    const Operand& scales = step.Writes(left_scales_, part.rows * groups);
    const Operand* factors = nullptr;
    if (product_->origins[kDepthFactor]) {
      factors = &step.Reads(
          Load(queues_[kDepthFactor], kDepthFactor, {0, 1, part.first_column, part.columns}),
          part.columns);
    }
    const bool has_data = step.Run(*core_, part.rows * part.columns, factors != nullptr ? 6 : 5);
    for (int64_t g = 0; has_data && g < part.rows * groups; ++g) {
      const int64_t first = g % groups * kGroupDepth,
                    count = std::min(kGroupDepth, part.columns - first);
      const int64_t at = g / groups * part.columns + first;
      float x[kGroupDepth + 2 * cpu::kRowPadding] = {}, by[kGroupDepth] = {};
      int8_t codes[kGroupDepth];
      Widen({ElementIn(from, at), from.dtype}, x, count);
      if (factors != nullptr) {
        Widen({ElementIn(*factors, first), factors->dtype}, by, count);
        steps().multiply(x, {by}, x, count);
      }
      const cpu::RowExtremes extremes = steps().extremes(x, count);
      const float largest = std::max(-extremes.least, extremes.most);
      // Infinity becomes NaN. A subnormal scale that was rounded down would make codes beyond 127.
      float scale = largest / 127 + largest * 0;
      if (largest > 0 && scale < FLT_MIN) scale += FLT_TRUE_MIN;
      ElementsIn<float>(scales)[g] = scale;
      steps().round_to_codes(
          x, {cpu::RepeatedNumber(scale > 0 ? scale : 1), true, cpu::kZeroColumns, -127, 127},
          codes, count);
      std::memcpy(to.data + at, codes, count);
    }
    if (factors != nullptr) core_->Release(factors->buffer);
  }

  void Widen(const Matrix& row, float* to, int64_t count) const {
    cpu::Convert(loops(), {row.data, row.dtype}, {reinterpret_cast<std::byte*>(to), kFloat32},
                 count);
  }

  // The sums are those of `count` of the left tile's `depths`, from `first` on.
  void AddGroup(int64_t group, const Buffer& left, int64_t depths, int64_t first, int64_t count) {
    const int64_t m = tile_.rows, n = tile_.columns, groups = CeilDiv(depths, kGroupDepth);
    VectorStep step;
    const Operand& totals = step.Updates(totals_, m * pitch_);
    const Operand& sums = step.Reads(core_->Passed(sums_), m * pitch_);
    const Operand& rows = AddHeld(step, {kScale, kOffset});
    const Operand* const codes = held_[kOffset] ? &step.Reads(left, m * depths) : nullptr;
    const Operand* const left_scales =
        p_.method == Method::kRoundedLeft ? &step.Reads(left_scales_, m * groups) : nullptr;
    if (step.Run(*core_, m * (n + (codes != nullptr ? count : 0)), 4)) {
      float *const scales = Row(rows, kScales), *const zeros = Row(rows, kOffsets);
      cpu::ReadScales(loops(), Numbers(kScale, group), Numbers(kOffset, group), n, scales, zeros);
      for (int64_t i = 0; i < m; ++i) {
        int row_sum = 0;
        for (int64_t k = 0; codes != nullptr && k < count; ++k)
          row_sum += ElementsIn<int8_t>(*codes)[i * depths + first + k];
        const float scale = left_scales != nullptr
                                ? ElementsIn<float>(*left_scales)[i * groups + first / kGroupDepth]
                                : 1;
        for (int64_t j = 0; j < n; ++j) {
          const auto sum = static_cast<float>(ElementsIn<int32_t>(sums)[i * pitch_ + j]);
          ElementsIn<float>(totals)[i * pitch_ + j] +=
              (sum - static_cast<float>(row_sum) * zeros[j]) * scales[j] * scale;
        }
      }
    }
    core_->Release(sums_);
  }

  void FinishStrip(const Buffer& all_sums, int64_t first, int64_t count) {
    const int64_t n = tile_.columns;
    const GemmPart strip{tile_.first_row + first, count, tile_.first_column, n};
    VectorStep step;
    const Operand& out =
        step.Writes(core_->local().Acquire(queues_[kOut], DTypeOf(kOut)), count * n);
    const Operand& sums = step.Reads(all_sums.From(first * pitch_), count * pitch_);
    const Operand& rows = AddHeld(step, {kRowScale, kScale, kShift, kBias, kOutScale, kOutOffset});
    const Operand* const addends =
        p_.accumulates ? &step.Reads(Load(addends_, kOut, strip), count * n) : nullptr;
    const double flops = 2 + (p_.sums_codes() ? 3 : 0) + (p_.activates() ? 16 : 0) +
                         (DTypeOf(kOut) == kInt8 ? 4 : 0);
    if (step.Run(*core_, count * n, flops)) {
      const cpu::ColumnNumbers whole_bias = ReadColumns(rows, sums.dtype);
      for (int64_t i = 0; i < count; ++i) {
        const Matrix to{ElementIn(out, i * n), out.dtype, n, 1};
        if (addends != nullptr)
          Widen({ElementIn(*addends, i * n), addends->dtype}, Row(rows, kOffsets), n);
        FinishRow({ElementIn(sums, i * pitch_), sums.dtype}, first + i, rows, whole_bias, to);
      }
    }
    if (addends != nullptr) core_->Release(addends->buffer);
    core_->Store(BoxOf(kOut, strip), out.buffer);
  }

  // Fills the scales, and the offsets with all that is added after them. Returns any int32 bias.
  cpu::ColumnNumbers ReadColumns(const Operand& rows, DType sums) const {
    const int64_t n = tile_.columns;
    float *const offsets = Row(rows, kOffsets), *const biases = Row(rows, kBiases);
    cpu::ReadScales(loops(), sums == kInt32 ? Numbers(kScale) : Matrix{}, Numbers(kShift), n,
                    Row(rows, kScales), offsets);
    const Matrix bias = Numbers(kBias);
    if (bias.data == nullptr) return cpu::kZeroColumns;
    if (bias.dtype == kInt32) {
      std::memcpy(biases, bias.data, n * sizeof(int32_t));
      return {biases};
    }
    Widen(bias, biases, n);
    steps().add(offsets, {biases}, offsets, n);
    return cpu::kZeroColumns;
  }

  void FinishRow(const Matrix& sums, int64_t i, const Operand& rows, cpu::ColumnNumbers whole_bias,
                 const Matrix& to) const {
    const int64_t n = tile_.columns;
    if (to.dtype == kInt32 && !p_.activates()) {
      for (int64_t j = 0; j < n; ++j) {
        StoreUnaligned(to.From(0, j).data,
                       LoadUnaligned<uint32_t>(sums.data + j * sizeof(int32_t)) +
                           LoadUnaligned<uint32_t>(reinterpret_cast<const std::byte*>(
                               whole_bias.data + j * whole_bias.step)));
      }
      return;
    }
    float* const row = Row(rows, kResults);
    const Matrix own = Numbers(kRowScale, i);
    const float scale =
        own.data != nullptr ? static_cast<float>(LoadElement(own.dtype, own.data)) : 1;
    if (sums.dtype == kInt32) {
      steps().scale_sums(reinterpret_cast<const int32_t*>(sums.data),
                         {whole_bias, {Row(rows, kScales)}, scale, {Row(rows, kOffsets)}}, row, n);
    } else {
      steps().multiply(reinterpret_cast<const float*>(sums.data), cpu::RepeatedNumber(scale), row,
                       n);
      steps().add(row, {Row(rows, kOffsets)}, row, n);
    }
    if (p_.activation != RowActivation::Kind::kNone) steps().activate({p_.activation}, row, n);
    if (p_.group_activation != GroupActivation::kNone && !product_->is_padding)
      cpu::ExpertLoopsFor(isa()).activate(p_.group_activation, row, n);
    const Matrix results{reinterpret_cast<std::byte*>(row), kFloat32, n, 1};
    if (to.dtype == kInt8)
      return cpu::RoundResults(isa(), results, Numbers(kOutScale), Numbers(kOutOffset),
                               {0, 1, 0, n}, to);
    cpu::Convert(loops(), {results.data, kFloat32}, {to.data, to.dtype}, n);
  }

  Core* core_;
  const Products& p_;
  const TilePlan& plan_;
  const int64_t pitch_;  // Of the sums, and of the rows in float32.
  bool decodes_[2];
  int64_t queues_[kSlots] = {}, decoded_[2] = {};
  int64_t sum_queue_, total_queue_ = -1, group_scales_ = -1, addends_ = -1;

  const Product* product_ = nullptr;
  GemmPart tile_ = {};
  std::optional<Held> held_[kSlots];
  Buffer float_rows_ = {}, sums_ = {}, totals_ = {}, left_scales_ = {};
};

}  // namespace

Extremes::Extremes(const Products& products) {
  const auto widen = [&](Slot slot, const GlobalTensor& tensor, Products::Nibbles nibbles) {
    if (!dtypes[slot] || SizeOf(tensor.dtype) > SizeOf(*dtypes[slot])) dtypes[slot] = tensor.dtype;
    if (slot == kScale) groups = std::max(groups, tensor.axes[1].size());
    if (slot == kLeft)
      size.depth = std::max(
          size.depth, tensor.axes[2].size() * (nibbles == Products::Nibbles::kAcross ? 2 : 1));
    if (slot == kOut)
      size = {std::max(size.rows, tensor.axes[1].size()),
              std::max(size.columns, tensor.axes[2].size()), size.depth};
    if (nibbles == Products::Nibbles::kNone) return;
    has_nibbles[slot] = true;
    const bool is_down = nibbles == Products::Nibbles::kDown;
    (slot == kLeft ? (is_down ? steps.rows : steps.depth)
                   : (is_down ? steps.depth : steps.columns)) = 2;
  };
  for (size_t k = 0; k < products.uses.size(); ++k)
    widen(products.uses[k].slot, products.tensors[k], products.uses[k].nibbles);
  if (products.method == Method::kRoundedLeft) steps.depth = kGroupDepth;
}

void RunProducts(QueueMaker& queues, const Products& products, const Extremes& most,
                 const TilePlan& plan) {
  TileMultiplier multiplier(queues, products, most, plan);
  const GlobalTensor* const table =
      products.group_list >= 0 ? &products.tensors[products.group_list] : nullptr;
  const int64_t table_queue =
      table != nullptr ? queues.Make(table->name, table->dtype, table->size(), 1) : -1;
  if (queues.core == nullptr) return;
  Core& core = *queues.core;

  // Every core reads the sizes of the groups, and so all number the tiles alike.
  std::optional<std::vector<Product>> listed;
  if (table != nullptr) {
    VectorStep step;
    const Operand& sizes =
        step.Reads(core.Load(table_queue, {products.group_list, 0, table->size()}), table->size());
    if (step.Run(core, table->size(), 4)) {
      const SmallTable& given = products.grouped.list;
      const TensorView copy =
          DenseView(sizes.dtype, Shape{given.rows(), given.columns()}, sizes.data);
      listed = products.ListBy({&copy, given.name()});
    }
  }
  int64_t next = core.index();
  for (const Product& product : listed ? *listed : products.list) {
    const auto [m, n, k] = product.size;
    const int64_t down = CeilDiv(m, plan.rows), tiles = down * CeilDiv(n, plan.columns);
    for (; next < tiles; next += plan.cores) {
      // From the last, so that the cores with a tile more than the others have the short ones.
      const int64_t row = (tiles - 1 - next) % down * plan.rows,
                    column = (tiles - 1 - next) / down * plan.columns;
      multiplier.Run(
          product, {row, std::min(plan.rows, m - row), column, std::min(plan.columns, n - column)});
    }
    next -= tiles;
  }
}

}  // namespace opsnn::sim::scaled
