#include "backend/cpu/products/gemm.h"

#include <unistd.h>

#include <utility>

#include "backend/cpu/loops.h"
#include "core/fork.h"
#include "core/shape.h"

namespace opsnn::cpu {
namespace {

// A block prefetches the next block of each operand, and the first one its own rows too.
constexpr int kUpcomingOperands = 3;
// The right operand's next block is fetched while the last rows are multiplied. Any earlier, and
// the other rows would push it out of the cache again.
constexpr int64_t kFetchingRows = 72;

bool ProcessorHasBf16Dot() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

// Some systems report nothing, and some virtual machines nonsense.
CacheSizes ReadCacheSizes() {
  CacheSizes sizes{32 << 10, 512 << 10};
#ifdef _SC_LEVEL2_CACHE_SIZE
  const int64_t level1 = sysconf(_SC_LEVEL1_DCACHE_SIZE), level2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (level1 > 0) sizes.level1 = std::clamp<int64_t>(level1, 16 << 10, 64 << 10);
  if (level2 > 0) sizes.level2 = std::clamp<int64_t>(level2, 256 << 10, 2 << 20);
#endif
  return sizes;
}

int64_t WholeLines(int64_t words) { return RoundUp(words * kWordBytes, kCacheLine); }

// The part of `runs` that falls to rows [first, end) of `rows`.
GemmRuns ShareOf(GemmRuns runs, int64_t first, int64_t end, int64_t rows) {
  if (runs.count == 1 && runs.bytes >= kCacheLine) {
    runs = {runs.data, runs.bytes / kCacheLine, kCacheLine, kCacheLine};
  }
  const int64_t skipped = runs.count * first / rows;
  return {runs.data + skipped * runs.stride, runs.count * end / rows - skipped, runs.bytes,
          runs.stride};
}

}  // namespace

const GemmKernel& GemmKernelFor(DType left, DType right, const Settings& settings) {
  const GemmLoops& loops = GemmLoopsFor(settings.isa);
  const bool dot = left == kBfloat16 && right == kBfloat16 && loops.bf16_dot.multiply != nullptr &&
                   settings.enabled(Switch::kBf16Dot) && ProcessorHasBf16Dot();
  return dot ? loops.bf16_dot : loops.fp32;
}

GemmBlocking BlockingFor(const GemmKernel& kernel, const GemmSize& size, bool packs_left) {
  static constinit Lazy<CacheSizes> sizes;
  const CacheSizes& caches =
      sizes.Get([] { return std::make_unique<CacheSizes>(ReadCacheSizes()); });
  return PlanGemmBlocks(size, {kernel.tile_rows, kernel.tile_columns, kernel.depth_per_word},
                        caches, packs_left);
}

GemmRuns RunsOf(const Matrix& matrix, int64_t rows, int64_t columns) {
  if (rows == 0 || columns == 0) return {};
  const int64_t size = SizeOf(matrix.dtype);
  if (matrix.column_stride == 1) {
    if (matrix.row_stride == columns) return {matrix.data, 1, rows * columns * size};
    return {matrix.data, rows, columns * size, matrix.row_stride * size};
  }
  return matrix.row_stride == 1 ? RunsOf(matrix.Transposed(), columns, rows) : GemmRuns();
}

GemmRuns LeftMatrix::Memory(int64_t first_row, int64_t rows, int64_t first_depth,
                            int64_t depth) const {
  return RunsOf(matrix_.From(first_row, first_depth), rows, depth);
}

GemmRuns RightMatrix::Memory(int64_t first_depth, int64_t depth, int64_t first_column,
                             int64_t columns) const {
  return RunsOf(matrix_.From(first_depth, first_column), depth, columns);
}

bool LeftMatrix::HasWords(const GemmKernel& kernel, const Matrix& matrix, int64_t depth) {
  const bool pairs = kernel.depth_per_word == 2 && depth % 2 == 0 && matrix.row_stride % 2 == 0;
  return matrix.column_stride == 1 && (matrix.dtype == kFloat32 || pairs);
}

GemmLeft LeftMatrix::Block(int64_t first_row, int64_t rows, int64_t first_depth, int64_t depth,
                           std::byte* room) const {
  const Matrix block = matrix_.From(first_row, first_depth);
  if (!HasWords(kernel_, block, depth)) return kernel_.pack_left(block, rows, depth, room);
  return {block.data, block.dtype == kFloat32 ? block.row_stride : block.row_stride / 2};
}

GemmRight RightMatrix::Block(int64_t first_depth, int64_t depth, int64_t first_column,
                             int64_t columns, std::byte* room) const {
  const Matrix block = matrix_.From(first_depth, first_column);
  if (in_place_ && block.dtype == kFloat32 && block.column_stride == 1 &&
      (columns & (kernel_.lanes - 1)) == 0) {
    return {block.data, block.row_stride, kernel_.tile_columns};
  }
  return kernel_.pack_right(block, depth, columns, room);
}

void Epilogue::MultiplyAndRun(const GemmKernel& kernel, GemmBlock block, int64_t row,
                              int64_t column) const {
  GemmRuns upcoming[kMaxProgramTensors + kUpcomingOperands];
  GemmRuns* end = std::ranges::copy(block.upcoming, upcoming).out;
  for (size_t k = 0; k < tensors.size() && program->prefetches(); ++k) {
    const Matrix matrix = program->From(tensors, k, first_row + row, column);
    if (matrix.row_stride == 0 || matrix.data == block.store.out.data) continue;
    *end++ = RunsOf(matrix, block.rows, block.columns);
  }
  block.upcoming = {upcoming, end};
  kernel.multiply(block);
  Run({row, block.rows, column, block.columns}, block.store.out);
}

Gemm::Gemm(const GemmKernel& kernel, const GemmSize& most, const Matrix& out, bool packs_left,
           bool has_epilogue)
    : kernel_(&kernel), depth_(most.depth), blocking_(BlockingFor(kernel, most, packs_left)) {
  const bool out_holds_sums = out.dtype == kFloat32 && out.column_stride == 1 && !has_epilogue;
  holds_sums_ = depth_ > blocking_.depth && !out_holds_sums;
  left_bytes_ = WholeLines(kernel.LeftWords(blocking_.rows, blocking_.depth));
  right_bytes_ = WholeLines(kernel.RightWords(blocking_.depth, blocking_.columns));
  const int64_t rows = holds_sums_ ? blocking_.held_rows : has_epilogue ? blocking_.rows : 0;
  sums_bytes_ = WholeLines(rows * blocking_.columns);
}

void Gemm::Run(const GemmPart& part, const LeftSource& left, const RightSource& right,
               const GemmStore& store, std::byte* scratch, const Epilogue& epilogue,
               const GemmNeighbours& neighbours) const {
  std::byte* const right_room = scratch + left_bytes_;
  const Matrix held{right_room + right_bytes_, kFloat32, blocking_.columns, 1};

  const bool holds = holds_sums_ && !(epilogue && store.out.data != nullptr);
  const int64_t slab_rows = holds ? blocking_.held_rows : part.rows;
  const int64_t bottom = part.first_row + part.rows, edge = part.first_column + part.columns;

  // One block of the right operand, and the rows that meet it. Past the last one, rows is 0.
  struct Step {
    int64_t top, rows, column, columns, first_depth, depth;
  };
  const auto step_at = [&](int64_t top, int64_t column, int64_t p) {
    return Step{top,    std::clamp<int64_t>(bottom - top, 0, slab_rows),
                column, std::min(blocking_.columns, edge - column),
                p,      std::min(blocking_.depth, depth_ - p)};
  };
  const auto after = [&](const Step& s) {
    if (s.first_depth + s.depth < depth_) return step_at(s.top, s.column, s.first_depth + s.depth);
    if (s.column + s.columns < edge) return step_at(s.top, s.column + s.columns, 0);
    return step_at(s.top + s.rows, part.first_column, 0);
  };
  const auto left_memory = [&](const Step& s, int64_t i) {
    return left.Memory(s.top + i, std::min(blocking_.rows, s.rows - i), s.first_depth, s.depth);
  };

  if (part.columns == 0) return;
  bool is_first = neighbours.is_first;
  for (Step s = step_at(part.first_row, part.first_column, 0); s.rows > 0; s = after(s)) {
    GemmStore target = store.From(s.top, s.column);
    const Matrix sums = holds ? held : target.out;
    if (s.first_depth > 0) target = {target.out, sums, target.alpha};
    const bool last = s.first_depth + s.depth == depth_;
    if (!last) target.out = sums;
    const GemmRight panels = right.Block(s.first_depth, s.depth, s.column, s.columns, right_room);

    const Step next = after(s);
    const GemmRuns next_right =
        next.rows > 0 ? right.Memory(next.first_depth, next.depth, next.column, next.columns)
                      : neighbours.then;
    const int64_t quiet = std::max<int64_t>(s.rows - kFetchingRows, 0);
    for (int64_t i = 0; i < s.rows; i += blocking_.rows) {
      const int64_t end = std::min(i + blocking_.rows, s.rows);
      GemmRuns upcoming[kUpcomingOperands];
      if (std::exchange(is_first, false)) upcoming[0] = left_memory(s, i);
      if (end < s.rows) {
        upcoming[1] = left_memory(s, end);
      } else if (next.rows > 0) {
        if (i > 0 || next.first_depth != s.first_depth) upcoming[1] = left_memory(next, 0);
      } else if (neighbours.then.count > 0 && (i > 0 || s.first_depth > 0)) {
        // Most likely the same rows come again.
        upcoming[1] = left_memory(step_at(part.first_row, part.first_column, 0), 0);
      }
      if (end > quiet) {
        upcoming[2] = ShareOf(next_right, std::max(i, quiet) - quiet, end - quiet, s.rows - quiet);
      }
      const GemmLeft strip = left.Block(s.top + i, end - i, s.first_depth, s.depth, scratch);
      const int64_t words = kernel_->WordsOf(s.depth);
      GemmBlock block{end - i, s.columns, words, strip, panels, target.From(i, 0)};
      block.upcoming = upcoming;
      if (last && epilogue) {
        if (store.out.data == nullptr) {
          block.store.out = holds ? held.From(i, 0) : Matrix{held.data, kFloat32, s.columns, 1};
        }
        epilogue.MultiplyAndRun(*kernel_, block, s.top + i, s.column);
      } else {
        kernel_->multiply(block);
      }
    }
  }
}

}  // namespace opsnn::cpu
