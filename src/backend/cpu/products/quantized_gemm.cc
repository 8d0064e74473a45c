// Quantized weights are expanded as they are packed or, for few rows, as they are multiplied.
#include "backend/cpu/products/quantized_gemm.h"

#include <cmath>

#include "backend/cpu/convert.h"
#include "backend/cpu/products/few_rows_loops.h"
#include "backend/cpu/products/quantized_loops.h"

namespace opsnn::cpu {
namespace {

// Some columns between two depths, with the rows of the scales that these need.
struct ColumnStretch {
  ColumnStretch(const QuantizedMatrix& w, int64_t first, int64_t deep, int64_t column,
                int64_t count)
      : first_depth(first),
        depth(deep),
        first_column(column),
        columns(count),
        first_group(first / w.group),
        groups((first + deep - 1) / w.group - first_group + 1) {}

  // Scales or offsets in fp32, with a row for each column.
  GemmLeft Widen(const GemmKernel& kernel, const Matrix& numbers, bool joins,
                 std::byte* room) const {
    const Matrix rows = numbers.From(first_group, first_column).Transposed();
    if (joins)
      return {kernel.pack_left({rows.data, rows.dtype, 0, 1}, 1, columns * groups, room).data,
              groups};
    return kernel.pack_left(rows, columns, groups, room);
  }

  // The room is twice WidenedBytes.
  QuantizedColumns Widened(const GemmKernel& kernel, const QuantizedMatrix& w,
                           std::byte* room) const {
    // Rows without a gap are widened as one, which spares each its ragged end.
    const auto lacks_gaps = [&](const Matrix& numbers) {
      return (numbers.row_stride == 1 || groups == 1) && numbers.column_stride == groups;
    };
    const bool joins = lacks_gaps(w.scale) && (!w.has_offset || lacks_gaps(w.offset));
    const GemmLeft scales = Widen(kernel, w.scale, joins, room);
    std::byte* const offset_room = room + WidenedBytes(kernel, columns, depth, w.group);
    return {.data = w.ByteOf(w.IndexOf(first_depth, first_column)),
            .dtype = w.dtype,
            .column_bytes = w.dtype == kInt4 ? w.column_stride / 2 : w.column_stride,
            .columns = columns,
            .depth = depth,
            .group = w.group,
            .first_group = w.group - first_depth % w.group,
            .scales = scales,
            .offsets = w.has_offset ? Widen(kernel, w.offset, joins, offset_room).data : nullptr};
  }

  static int64_t WidenedBytes(const GemmKernel& kernel, int64_t columns, int64_t depth,
                              int64_t group) {
    return kernel.LeftWords(columns, depth / group + 2) * kWordBytes;
  }

  int64_t first_depth, depth, first_column, columns, first_group, groups;
};

int64_t RowNumbersBytes(int64_t columns) {
  return 2 * RoundUp(columns, kQuantizedStep) * kWordBytes;
}

// For weights whose rows are contiguous: calls visit(depths done, rows) for each group that a block
// meets. The room is RowNumbersBytes.
template <class Visit>
void ForEachGroupOfRows(const QuantizedMatrix& w, const GemmPart& block, Isa isa, std::byte* room,
                        const Visit& visit) {
  for (int64_t done = 0; done < block.rows;) {
    const int64_t p = block.first_row + done;
    const auto widen = [&](const Matrix& numbers, std::byte* to) {
      const Matrix row = numbers.From(p / w.group, block.first_column);
      Convert(LoopsFor(isa), {row.data, row.dtype, row.column_stride}, {to, kFloat32},
              block.columns);
      auto* const floats = reinterpret_cast<float*>(to);
      std::fill(floats + block.columns, floats + RoundUp(block.columns, kQuantizedStep), 0.0F);
      if (w.dtype == kInt4) QuantizedLoopsFor(isa).reorder_for_int4(to, block.columns);
      return floats;
    };
    const QuantizedRows rows{
        .data = w.ByteOf(w.IndexOf(p, block.first_column)),
        .dtype = w.dtype,
        .row_bytes = w.dtype == kInt4 ? w.row_stride / 2 : w.row_stride,
        .columns = block.columns,
        .depth = std::min(w.group - p % w.group, block.rows - done),
        .scales = widen(w.scale, room),
        .offsets =
            w.has_offset ? widen(w.offset, room + RowNumbersBytes(block.columns) / 2) : nullptr};
    visit(done, rows);
    done += rows.depth;
  }
}

// Expands contiguous rows straight into the panels. Columns are expanded, and then packed.
class QuantizedSource final : public RightSource {
 public:
  static int64_t ScratchBytes(const GemmKernel& kernel, const GemmBlocking& block, int64_t group) {
    return std::max(
        kernel.LeftWords(kernel.tile_columns, block.depth) * kWordBytes +
            2 * ColumnStretch::WidenedBytes(kernel, kernel.tile_columns, block.depth, group),
        RowNumbersBytes(block.columns));
  }

  QuantizedSource(const QuantizedProductProblem& problem, const GemmKernel& kernel, Isa isa,
                  std::byte* scratch)
      : w_(problem.right),
        layout_(QuantizedGemm::LayoutOf(problem)),
        kernel_(kernel),
        isa_(isa),
        scratch_(scratch) {}

  GemmRight Block(int64_t first_depth, int64_t depth, int64_t first_column, int64_t columns,
                  std::byte* room) const override {
    const QuantizedLoops& loops = QuantizedLoopsFor(isa_);
    const int64_t width = kernel_.tile_columns, pitch = GemmKernel::LeftPitch(depth);
    if (layout_ == QuantizedGemm::Layout::kRows) {
      ForEachGroupOfRows(w_, {first_depth, depth, first_column, columns}, isa_, scratch_,
                         [&](int64_t done, const QuantizedRows& rows) {
                           loops.expand_rows(rows, reinterpret_cast<float*>(room) + done * width,
                                             width, depth * width);
                         });
      return {room, width, depth * width};
    }
    auto* const expanded = reinterpret_cast<float*>(scratch_);
    for (int64_t j = 0; j < columns && depth > 0; j += width) {
      const ColumnStretch panel(w_, first_depth, depth, first_column + j,
                                std::min(width, columns - j));
      const QuantizedColumns some =
          panel.Widened(kernel_, w_, scratch_ + width * pitch * kWordBytes);
      if (layout_ == QuantizedGemm::Layout::kColumns) {
        loops.expand(some, expanded, pitch);
      } else {
        ExpandEach(panel, some, expanded, pitch);
      }
      kernel_.pack_right({scratch_, kFloat32, 1, pitch}, depth, panel.columns,
                         room + j * depth * kWordBytes);
    }
    return {room, width, depth * width};
  }

  GemmRuns Memory(int64_t first_depth, int64_t depth, int64_t first_column,
                  int64_t columns) const override {
    if (layout_ == QuantizedGemm::Layout::kOther || depth == 0 || columns == 0) return {};
    const int64_t per_byte = w_.dtype == kInt4 ? 2 : 1;
    const std::byte* const data = w_.ByteOf(w_.IndexOf(first_depth, first_column));
    if (layout_ == QuantizedGemm::Layout::kRows)
      return {data, depth, CeilDiv(columns, per_byte), w_.row_stride / per_byte};
    return {data, columns, depth / per_byte, w_.column_stride / per_byte};
  }

 private:
  void ExpandEach(const ColumnStretch& panel, const QuantizedColumns& numbers, float* to,
                  int64_t pitch) const {
    for (int64_t j = 0; j < panel.columns; ++j) {
      for (int64_t g = 0, p = 0; g < panel.groups; ++g) {
        const int64_t at = j * numbers.scales.row_stride + g;
        const float scale = reinterpret_cast<const float*>(numbers.scales.data)[at];
        const float offset =
            w_.has_offset ? reinterpret_cast<const float*>(numbers.offsets)[at] : 0;
        const int64_t end =
            std::min((panel.first_group + g + 1) * w_.group - panel.first_depth, panel.depth);
        for (; p < end; ++p) {
          const int integer = w_.IntegerAt(panel.first_depth + p, panel.first_column + j);
          to[j * pitch + p] = (static_cast<float>(integer) + offset) * scale;
        }
      }
    }
  }

  const QuantizedMatrix& w_;
  QuantizedGemm::Layout layout_;
  const GemmKernel& kernel_;
  Isa isa_;
  std::byte* scratch_;
};

class QuantizedFewRows {
 public:
  static constexpr int64_t kBlockColumns = 2048;

  QuantizedFewRows(const QuantizedProductProblem& problem, int64_t rows, Isa isa)
      : p_(problem),
        isa_(isa),
        loops_(GemmLoopsFor(isa)),
        rows_(rows),
        block_depth_(std::clamp<int64_t>(problem.size.depth, 1, rows > kFewRows ? 4096 : 16384)),
        left_bytes_(loops_.fp32.LeftWords(rows, block_depth_) * kWordBytes),
        sums_bytes_(rows * kBlockColumns * kWordBytes),
        scale_bytes_(2 * ColumnStretch::WidenedBytes(loops_.fp32, kScaledColumns, block_depth_,
                                                     problem.right.group)) {}

  GemmBlocking blocking() const { return {block_depth_, kBlockColumns, rows_, rows_}; }
  int64_t scratch_bytes() const {
    return left_bytes_ + 2 * sums_bytes_ +
           std::max(kQuantizedRuns * scale_bytes_, RowNumbersBytes(kBlockColumns));
  }

  void RunBlock(const GemmPart& block, std::byte* room) const {
    auto* const sums = reinterpret_cast<float*>(room + left_bytes_);
    Sum(block, 1, sums, room);
    // A group's sum comes before its scale, and so may overflow where the result does not.
    constexpr float kShrink = 0x1p-13F;
    float* shrunk = nullptr;
    for (int64_t i = 0; i < block.rows; ++i) {
      for (int64_t at = i * kBlockColumns; at < i * kBlockColumns + block.columns; ++at) {
        if (std::isfinite(sums[at])) continue;
        if (shrunk == nullptr) {
          shrunk = sums + rows_ * kBlockColumns;
          Sum(block, kShrink, shrunk, room);
        }
        sums[at] = shrunk[at] / kShrink;
      }
    }
    loops_.store(sums, kBlockColumns, block.rows, block.columns,
                 GemmStore{p_.out, p_.bias}.From(block.first_row, block.first_column));
  }

 private:
  static constexpr int64_t kScaledColumns =
      QuantizedGemm::kFewRowsColumnStep;  // Widened at a time.

  // The product with the left operand times `factor`, which is a power of two.
  void Sum(const GemmPart& block, float factor, float* sums, std::byte* room) const {
    const QuantizedLoops& quantized = QuantizedLoopsFor(isa_);
    const QuantizedMatrix& w = p_.right;
    const bool by_rows = QuantizedGemm::LayoutOf(p_) == QuantizedGemm::Layout::kRows;
    std::byte* const numbers = room + left_bytes_ + 2 * sums_bytes_;
    for (int64_t i = 0; i < block.rows; ++i)
      std::fill_n(sums + i * kBlockColumns, RoundUp(block.columns, kSumsStep), 0.0F);
    for (int64_t p = 0; p < p_.size.depth; p += block_depth_) {
      const int64_t depth = std::min(block_depth_, p_.size.depth - p);
      const GemmLeft left =
          loops_.fp32.pack_left(p_.left.From(block.first_row, p), block.rows, depth, room);
      for (int64_t i = 0; i < block.rows; ++i) {
        std::byte* const row = room + i * left.row_stride * kWordBytes;
        if (w.dtype == kInt4 && !by_rows) quantized.reorder_for_int4(row, depth);
        if (factor == 1) continue;
        for (float& x : std::span(reinterpret_cast<float*>(row), depth)) x *= factor;
      }
      const GemmPart weights{p, depth, block.first_column, block.columns};
      if (!by_rows) {
        AddDots(left, block.rows, weights, sums, numbers);
        continue;
      }
      ForEachGroupOfRows(w, weights, isa_, numbers, [&](int64_t done, const QuantizedRows& some) {
        quantized.add_rows({left.data + done * kWordBytes, left.row_stride}, block.rows, some, sums,
                           kBlockColumns);
      });
    }
    for (int64_t i = 0; i < block.rows && by_rows && w.dtype == kInt4; ++i)
      quantized.restore_order(reinterpret_cast<std::byte*>(sums + i * kBlockColumns),
                              block.columns);
  }

  void AddDots(const GemmLeft& left, int64_t rows, const GemmPart& weights, float* sums,
               std::byte* numbers) const {
    const int64_t apart = CeilDiv(weights.columns, kQuantizedRuns);
    for (int64_t j = 0; j < apart; j += kScaledColumns) {
      QuantizedRuns runs{};
      for (int r = 0; r < kQuantizedRuns; ++r) {
        const int64_t start = r * apart + j;
        const int64_t count = std::min({kScaledColumns, apart - j, weights.columns - start});
        if (count <= 0) break;
        const ColumnStretch some(p_.right, weights.first_row, weights.rows,
                                 weights.first_column + start, count);
        runs.each[r] = some.Widened(loops_.fp32, p_.right, numbers + r * scale_bytes_);
        runs.sums[r] = sums + start;
      }
      QuantizedLoopsFor(isa_).add_dots(left, rows, runs, kBlockColumns);
    }
  }

  const QuantizedProductProblem& p_;
  Isa isa_;
  const GemmLoops& loops_;
  int64_t rows_, block_depth_, left_bytes_, sums_bytes_, scale_bytes_;
};

}  // namespace

QuantizedGemm::Layout QuantizedGemm::LayoutOf(const QuantizedProductProblem& problem) {
  if (problem.HasWholeColumnsOf(kQuantizedStep)) return Layout::kColumns;
  return problem.right.HasWholeRows() ? Layout::kRows : Layout::kOther;
}

// Up to here, decoding the weights again for every few rows costs less than packing them.
int64_t QuantizedGemm::MostFewRows(const Settings& settings) {
  if (!settings.enabled(Switch::kGemmFewRows)) return 0;
  return settings.isa == Isa::kAvx2 ? 12 : 32;
}

QuantizedGemm::QuantizedGemm(const Settings& settings, const QuantizedProductProblem& most)
    : isa_(settings.isa),
      few_rows_(MostFewRows(settings)),
      gemm_(GemmLoopsFor(settings.isa).fp32, most.size, most.out),
      scratch_bytes_(gemm_.scratch_bytes() + QuantizedSource::ScratchBytes(gemm_.kernel(),
                                                                           gemm_.blocking(),
                                                                           most.right.group)) {
  for (const int64_t limit : {std::min(kFewRows, few_rows_), few_rows_}) {
    const QuantizedFewRows few(most, std::min(most.size.rows, limit), isa_);
    scratch_bytes_ = std::max(scratch_bytes_, few.scratch_bytes());
  }
}

GemmBlocking QuantizedGemm::BlockingOf(const QuantizedProductProblem& problem) const {
  return HasFewRows(problem) ? QuantizedFewRows(problem, problem.size.rows, isa_).blocking()
                             : gemm_.blocking();
}

void QuantizedGemm::Run(const QuantizedProductProblem& problem, const GemmPart& part,
                        std::byte* scratch) const {
  if (!HasFewRows(problem)) {
    const QuantizedSource right(problem, gemm_.kernel(), isa_, scratch + gemm_.scratch_bytes());
    return gemm_.Run(part, LeftMatrix(gemm_.kernel(), problem.left), right,
                     {problem.out, problem.bias}, scratch);
  }
  const QuantizedFewRows few(problem, problem.size.rows, isa_);
  constexpr int64_t kStep = QuantizedFewRows::kBlockColumns;
  for (int64_t j = 0; j < part.columns; j += kStep) {
    few.RunBlock(
        {part.first_row, part.rows, part.first_column + j, std::min(kStep, part.columns - j)},
        scratch);
  }
}

}  // namespace opsnn::cpu
