// Products with quantized weights, which are expanded as they are packed or multiplied.
#include <cmath>

#include "backend/cpu/loops.h"
#include "backend/cpu/products/few_rows_loops.h"
#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/kernels.h"
#include "backend/cpu/products/quantized_loops.h"
#include "backend/cpu/products/task.h"
#include "engine/quantized_product.h"

namespace opsnn::cpu {
namespace {

using Problem = QuantizedProductProblem;

bool SuitsLoops(const Problem& problem) { return problem.HasWholeGroupsOf(kQuantizedStep); }

// Some columns between two depths, with the rows of the scales that these need.
struct Stretch {
  Stretch(const QuantizedMatrix& w, int64_t first, int64_t deep, int64_t column, int64_t count)
      : first_depth(first),
        depth(deep),
        first_column(column),
        columns(count),
        first_group(first / w.group),
        groups((first + deep - 1) / w.group - first_group + 1) {}

  // Scales or offsets in fp32, with a row for each column.
  GemmLeft Widen(const GemmKernel& kernel, const Matrix& numbers, std::byte* room) const {
    const Matrix rows = numbers.From(first_group, first_column).Transposed();
    // Rows without a gap are widened as one, which spares each its ragged end.
    if (rows.column_stride == 1 && rows.row_stride == groups)
      return {kernel.pack_left(rows, 1, columns * groups, room).data, groups};
    return kernel.pack_left(rows, columns, groups, room);
  }

  QuantizedColumns ForLoops(const QuantizedMatrix& w, const GemmLeft& scales) const {
    return {.data = w.ByteOf(w.IndexOf(first_depth, first_column)),
            .dtype = w.dtype,
            .column_bytes = w.dtype == kInt4 ? w.column_stride / 2 : w.column_stride,
            .columns = columns,
            .depth = depth,
            .group = w.group,
            .first_group = w.group - first_depth % w.group,
            .scales = scales};
  }

  static int64_t WidenedBytes(const GemmKernel& kernel, int64_t columns, int64_t depth,
                              int64_t group) {
    return kernel.LeftWords(columns, depth / group + 2) * kWordBytes;
  }

  int64_t first_depth, depth, first_column, columns, first_group, groups;
};

int IntegerAt(const QuantizedMatrix& w, int64_t index) {
  const auto byte = std::to_integer<int>(*w.ByteOf(index));
  if (w.dtype == kInt8) return (byte ^ 0x80) - 0x80;
  return ((byte >> (index & 1) * 4 & 0xf) ^ 8) - 8;
}

// Expands a panel at a time, and packs that.
class QuantizedSource final : public RightSource {
 public:
  static int64_t ScratchBytes(const GemmKernel& kernel, int64_t depth, int64_t group) {
    return kernel.LeftWords(kernel.tile_columns, depth) * kWordBytes +
           2 * Stretch::WidenedBytes(kernel, kernel.tile_columns, depth, group);
  }

  QuantizedSource(const Problem& problem, const GemmKernel& kernel, Isa isa, std::byte* scratch)
      : w_(problem.right),
        kernel_(kernel),
        loops_(SuitsLoops(problem) ? &QuantizedLoopsFor(isa) : nullptr),
        scratch_(scratch) {}

  GemmRight Block(int64_t first_depth, int64_t depth, int64_t first_column, int64_t columns,
                  std::byte* room) const override {
    const int64_t width = kernel_.tile_columns, pitch = GemmKernel::LeftPitch(depth);
    std::byte* const scale_room = scratch_ + width * pitch * kWordBytes;
    std::byte* const offset_room =
        scale_room + Stretch::WidenedBytes(kernel_, width, depth, w_.group);
    auto* const expanded = reinterpret_cast<float*>(scratch_);
    for (int64_t j = 0; j < columns && depth > 0; j += width) {
      const Stretch panel(w_, first_depth, depth, first_column + j, std::min(width, columns - j));
      const GemmLeft scales = panel.Widen(kernel_, w_.scale, scale_room);
      if (loops_ != nullptr) {
        loops_->expand(panel.ForLoops(w_, scales), expanded, pitch);
      } else {
        if (w_.has_offset) panel.Widen(kernel_, w_.offset, offset_room);
        ExpandEach(panel, scales, offset_room, expanded, pitch);
      }
      kernel_.pack_right({scratch_, kFloat32, 1, pitch}, depth, panel.columns,
                         room + j * depth * kWordBytes);
    }
    return {room, width, depth * width};
  }

  GemmRuns Memory(int64_t first_depth, int64_t depth, int64_t first_column,
                  int64_t columns) const override {
    if (loops_ == nullptr || depth == 0) return {};
    const int64_t per_byte = w_.dtype == kInt4 ? 2 : 1;
    return {w_.ByteOf(w_.IndexOf(first_depth, first_column)), columns, depth / per_byte,
            w_.column_stride / per_byte};
  }

 private:
  // The offsets are laid out like the scales.
  void ExpandEach(const Stretch& panel, const GemmLeft& scales, const std::byte* offsets, float* to,
                  int64_t pitch) const {
    for (int64_t j = 0; j < panel.columns; ++j) {
      for (int64_t g = 0, p = 0; g < panel.groups; ++g) {
        const int64_t at = j * scales.row_stride + g;
        const float scale = reinterpret_cast<const float*>(scales.data)[at];
        const float offset = w_.has_offset ? reinterpret_cast<const float*>(offsets)[at] : 0;
        const int64_t end =
            std::min((panel.first_group + g + 1) * w_.group - panel.first_depth, panel.depth);
        for (; p < end; ++p) {
          const int integer =
              IntegerAt(w_, w_.IndexOf(panel.first_depth + p, panel.first_column + j));
          to[j * pitch + p] = (static_cast<float>(integer) + offset) * scale;
        }
      }
    }
  }

  const QuantizedMatrix& w_;
  const GemmKernel& kernel_;
  const QuantizedLoops* loops_;
  std::byte* scratch_;
};

class PackedTask final : public ProductTask {
 public:
  double Flops(const Call& call) const override { return Lower<Problem>(call).size.Flops(); }

  PackedTask(const Call& call, const Settings& settings, const Problem& problem)
      : ProductTask(call, settings),
        gemm_(GemmLoopsFor(settings.isa).fp32, problem.size, problem.out) {
    const GemmKernel& kernel = gemm_.kernel();
    Share(PlanGemmGrid(1, problem.size, kernel.tile_rows, kernel.tile_columns, kLeastWork, team_),
          gemm_.scratch_bytes() +
              QuantizedSource::ScratchBytes(kernel, gemm_.blocking().depth, problem.right.group));
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<Problem>(call);
    ForEachCell(scratch, [&](int64_t /*product*/, const GemmPart& cell, std::byte* room) {
      const QuantizedSource right(problem, gemm_.kernel(), settings_.isa,
                                  room + gemm_.scratch_bytes());
      gemm_.Run(cell, LeftMatrix(gemm_.kernel(), problem.left), right, {problem.out, problem.bias},
                room);
    });
  }

  Description Describe(const Call& call) const override {
    const auto problem = Lower<Problem>(call);
    Description description = DescribeGrid(1, problem.size);
    description.plan.Add("blockColumns", gemm_.blocking().columns)
        .Add("blockDepth", gemm_.blocking().depth);
    if (!SuitsLoops(problem)) description.notes.emplace_back("weights are expanded one at a time");
    return description;
  }

  Gemm gemm_;
};

class FewRowsTask final : public ProductTask {
 public:
  double Flops(const Call& call) const override { return Lower<Problem>(call).size.Flops(); }

  static constexpr int64_t kMostRows = 32;

  FewRowsTask(const Call& call, const Settings& settings, const Problem& problem)
      : ProductTask(call, settings),
        loops_(GemmLoopsFor(settings.isa)),
        block_depth_(std::clamp<int64_t>(problem.size.depth, 1,
                                         problem.size.rows > kFewRows ? 4096 : 16384)),
        left_bytes_(loops_.fp32.LeftWords(problem.size.rows, block_depth_) * kWordBytes),
        sums_bytes_(problem.size.rows * kBlockColumns * kWordBytes),
        scale_bytes_(
            Stretch::WidenedBytes(loops_.fp32, kScaledColumns, block_depth_, problem.right.group)) {
    Share(PlanGemmGrid(1, problem.size, kMostRows, kScaledColumns, 2 * kLeastWork, team_),
          left_bytes_ + 2 * sums_bytes_ + kQuantizedRuns * scale_bytes_);
  }

 private:
  static constexpr int64_t kBlockColumns = 2048;
  static constexpr int64_t kScaledColumns = 16;  // Whose scales are widened at a time.

  // The product with the left operand times `factor`, which is a power of two.
  void Sum(const Problem& problem, int64_t first_column, int64_t columns, float factor, float* sums,
           std::byte* room) const {
    const QuantizedLoops& quantized = QuantizedLoopsFor(settings_.isa);
    const QuantizedMatrix& w = problem.right;
    const int64_t rows = problem.size.rows;
    for (int64_t i = 0; i < rows; ++i)
      std::fill_n(sums + i * kBlockColumns, RoundUp(columns, kSumsStep), 0.0F);
    for (int64_t p = 0; p < problem.size.depth; p += block_depth_) {
      const int64_t depth = std::min(block_depth_, problem.size.depth - p);
      const GemmLeft left = loops_.fp32.pack_left(problem.left.From(0, p), rows, depth, room);
      for (int64_t i = 0; i < rows; ++i) {
        std::byte* const row = room + i * left.row_stride * kWordBytes;
        if (w.dtype == kInt4) quantized.reorder_for_int4(row, depth);
        if (factor == 1) continue;
        for (float& x : std::span(reinterpret_cast<float*>(row), depth)) x *= factor;
      }
      const int64_t apart = CeilDiv(columns, kQuantizedRuns);
      for (int64_t j = 0; j < apart; j += kScaledColumns) {
        QuantizedRuns runs{};
        for (int r = 0; r < kQuantizedRuns; ++r) {
          const int64_t start = r * apart + j;
          const int64_t count = std::min({kScaledColumns, apart - j, columns - start});
          if (count <= 0) break;
          const Stretch some(w, p, depth, first_column + start, count);
          std::byte* const scales = room + left_bytes_ + 2 * sums_bytes_ + r * scale_bytes_;
          runs.each[r] = some.ForLoops(w, some.Widen(loops_.fp32, w.scale, scales));
          runs.sums[r] = sums + start;
        }
        quantized.add_dots(left, rows, runs, kBlockColumns);
      }
    }
  }

  void RunBlock(const Problem& problem, int64_t first_column, int64_t columns,
                std::byte* room) const {
    const int64_t rows = problem.size.rows;
    auto* const sums = reinterpret_cast<float*>(room + left_bytes_);
    Sum(problem, first_column, columns, 1, sums, room);
    // A group's sum comes before its scale, and so may overflow where the result does not.
    constexpr float kShrink = 0x1p-13F;
    float* shrunk = nullptr;
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t at = i * kBlockColumns; at < i * kBlockColumns + columns; ++at) {
        if (std::isfinite(sums[at])) continue;
        if (shrunk == nullptr) {
          shrunk = sums + rows * kBlockColumns;
          Sum(problem, first_column, columns, kShrink, shrunk, room);
        }
        sums[at] = shrunk[at] / kShrink;
      }
    }
    loops_.store(sums, kBlockColumns, rows, columns,
                 GemmStore{problem.out, problem.bias}.From(0, first_column));
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<Problem>(call);
    ForEachCell(scratch, [&](int64_t /*product*/, const GemmPart& cell, std::byte* room) {
      for (int64_t j = 0; j < cell.columns; j += kBlockColumns) {
        RunBlock(problem, cell.first_column + j, std::min(kBlockColumns, cell.columns - j), room);
      }
    });
  }

  Description Describe(const Call& call) const override {
    Description description = DescribeGrid(1, Lower<Problem>(call).size);
    description.plan.Add("blockColumns", kBlockColumns).Add("blockDepth", block_depth_);
    return description;
  }

  const GemmLoops& loops_;
  int64_t block_depth_, left_bytes_, sums_bytes_, scale_bytes_;
};

}  // namespace

std::string WhyNotQuantizedFewRows(const Call& call, const Settings& settings) {
  if (!settings.enabled(Switch::kGemmFewRows)) return "switched off";
  const auto problem = Lower<Problem>(call);
  // Up to here, decoding the weights again for every few rows costs less than packing them.
  const int64_t most = settings.isa == Isa::kAvx2 ? 12 : FewRowsTask::kMostRows;
  if (problem.size.rows > most) return Concat("over ", most, " rows");
  return SuitsLoops(problem)
             ? ""
             : "needs columns that are contiguous, in groups of 32, without an offset";
}

std::shared_ptr<Task> PlanQuantizedFewRows(const Call& call, const Settings& settings,
                                           Device& /*device*/) {
  return std::make_shared<FewRowsTask>(call, settings, Lower<Problem>(call));
}

std::shared_ptr<Task> PlanQuantizedPacked(const Call& call, const Settings& settings,
                                          Device& /*device*/) {
  return std::make_shared<PackedTask>(call, settings, Lower<Problem>(call));
}

}  // namespace opsnn::cpu
