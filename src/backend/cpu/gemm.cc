#include "backend/cpu/gemm.h"

#include <unistd.h>

#include "backend/cpu/loops.h"
#include "core/shape.h"

namespace opsnn::cpu {
namespace {

bool ProcessorHasBf16Dot() {
#if defined(__x86_64__)
  static const bool has = __builtin_cpu_supports("avx512bf16");
  return has;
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

}  // namespace

const GemmKernel& GemmKernelFor(DType left, DType right, const Settings& settings) {
  const GemmLoops& loops = GemmLoopsFor(settings.isa);
  const bool dot = left == kBfloat16 && right == kBfloat16 && loops.bf16_dot.multiply != nullptr &&
                   settings.enabled(Switch::kBf16Dot) && ProcessorHasBf16Dot();
  return dot ? loops.bf16_dot : loops.fp32;
}

GemmBlocking BlockingFor(const GemmKernel& kernel, const GemmSize& size) {
  static const CacheSizes caches = ReadCacheSizes();
  return PlanGemmBlocks(size, {kernel.tile_rows, kernel.tile_columns, kernel.depth_per_word},
                        caches);
}

GemmLeft LeftMatrix::Block(int64_t first_row, int64_t rows, int64_t first_depth, int64_t depth,
                           std::byte* room) const {
  const Matrix block = matrix_.From(first_row, first_depth);
  if (block.column_stride == 1) {
    if (block.dtype == kFloat32) return {block.data, block.row_stride};
    if (kernel_.depth_per_word == 2 && depth % 2 == 0 && block.row_stride % 2 == 0) {
      return {block.data, block.row_stride / 2};
    }
  }
  return kernel_.pack_left(block, rows, depth, room);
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

Gemm::Gemm(const GemmKernel& kernel, const GemmSize& most, const Matrix& out)
    : kernel_(&kernel), depth_(most.depth), blocking_(BlockingFor(kernel, most)) {
  const bool out_holds_sums = out.dtype == kFloat32 && out.column_stride == 1;
  const bool holds_sums = depth_ > blocking_.depth && !out_holds_sums;
  left_bytes_ = WholeLines(kernel.LeftWords(blocking_.rows, blocking_.depth));
  right_bytes_ = WholeLines(kernel.RightWords(blocking_.depth, blocking_.columns));
  sums_bytes_ = holds_sums ? WholeLines(blocking_.held_rows * blocking_.columns) : 0;
}

void Gemm::Run(const GemmPart& part, const LeftSource& left, const RightSource& right,
               const GemmStore& store, std::byte* scratch) const {
  std::byte* const right_room = scratch + left_bytes_;
  const Matrix held{right_room + right_bytes_, kFloat32, blocking_.columns, 1};

  // At most one block of columns, through all the depth.
  const auto run_slab = [&](const GemmPart& slab) {
    const GemmStore whole = store.From(slab.first_row, slab.first_column);
    const Matrix sums = sums_bytes_ > 0 ? held : whole.out;
    int64_t p = 0;
    do {
      const int64_t depth = std::min(blocking_.depth, depth_ - p);
      GemmStore step = whole;
      if (p > 0) step = {whole.out, sums, whole.alpha};
      if (p + depth < depth_) step.out = sums;
      const GemmRight panels = right.Block(p, depth, slab.first_column, slab.columns, right_room);
      for (int64_t i = 0; i < slab.rows; i += blocking_.rows) {
        const int64_t rows = std::min(blocking_.rows, slab.rows - i);
        kernel_->multiply({rows, slab.columns, kernel_->WordsOf(depth),
                           left.Block(slab.first_row + i, rows, p, depth, scratch), panels,
                           step.From(i, 0)});
      }
      p += depth;
    } while (p < depth_);
  };

  const int64_t slab_rows = sums_bytes_ > 0 ? blocking_.held_rows : part.rows;
  for (int64_t i = 0; i < part.rows; i += slab_rows) {
    for (int64_t j = 0; j < part.columns; j += blocking_.columns) {
      run_slab({part.first_row + i, std::min(slab_rows, part.rows - i), part.first_column + j,
                std::min(blocking_.columns, part.columns - j)});
    }
  }
}

}  // namespace opsnn::cpu
