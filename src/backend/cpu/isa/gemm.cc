// The microkernel of matrix products, and the store that ends it.
#include <hwy/highway.h>

#include <cstring>

#include "backend/cpu/gemm_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/gemm_pack.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <DType kDType>
HWY_INLINE F32 LoadRun(const std::byte* from, int64_t stride, int64_t count) {
  constexpr int kSize = SizeOf(kDType);
  Staged staged;
  if (stride == 1 && count == kWordLanes) return LoadWidened<kDType>(from);
  if (stride != 0) return LoadWidened<kDType>(staged.Gather<kSize>(from, stride, count));
  return F32(hn::GetLane(LoadWidened<kDType>(staged.Gather<kSize>(from, 1, 1)).raw));
}

HWY_INLINE F32 LoadAddend(const Matrix& from, int64_t count) {
  if (from.dtype == kFloat32) return LoadRun<kFloat32>(from.data, from.column_stride, count);
  if (from.dtype == kFloat16) return LoadRun<kFloat16>(from.data, from.column_stride, count);
  return LoadRun<kBfloat16>(from.data, from.column_stride, count);
}

template <DType kDType>
HWY_INLINE void StoreSumsAs(const float* sums, int64_t pitch, int64_t rows, int64_t columns,
                            const GemmStore store) {
  constexpr int kSize = SizeOf(kDType);
  const F32 alpha(store.alpha), beta(store.beta);
  const int64_t stride = store.out.column_stride;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += kWordLanes) {
      const int64_t count = Least(columns - j, kWordLanes);
      F32 x = alpha * F32(hn::LoadU(F32::Tag(), sums + i * pitch + j));
      if (store.addend.data != nullptr) {
        x = MulAdd(beta, LoadAddend(store.addend.From(i, j), count), x);
      }
      std::byte* to = store.out.data + (i * store.out.row_stride + j * stride) * kSize;
      if (stride == 1 && count == kWordLanes) {
        StoreNarrowed<kDType>(x, to);
      } else {
        Staged staged;
        StoreNarrowed<kDType>(x, staged.bytes);
        staged.Scatter<kSize>(to, stride, count);
      }
    }
  }
}

HWY_NOINLINE HWY_FLATTEN void StoreSums(const float* sums, int64_t pitch, int64_t rows,
                                        int64_t columns, const GemmStore& store) {
  if (store.out.dtype == kFloat32) return StoreSumsAs<kFloat32>(sums, pitch, rows, columns, store);
  if (store.out.dtype == kFloat16) return StoreSumsAs<kFloat16>(sums, pitch, rows, columns, store);
  StoreSumsAs<kBfloat16>(sums, pitch, rows, columns, store);
}

// Whether whole vectors can go from the registers straight to the output.
HWY_INLINE bool IsDirect(const GemmStore& store) {
  const Matrix& addend = store.addend;
  return store.out.dtype == kFloat32 && store.out.column_stride == 1 &&
         (addend.data == nullptr ||
          (addend.dtype == kFloat32 && (addend.column_stride == 0 || addend.column_stride == 1)));
}

// The same arithmetic as StoreSums.
template <int kRows, int kVectors>
HWY_INLINE void StoreDirectly(const F32 (&sums)[kRows][kVectors], const GemmStore& store,
                              int64_t row, int64_t column) {
  const F32 alpha(store.alpha), beta(store.beta);
  const int64_t out_bytes = store.out.row_stride * kWordBytes;
  const int64_t addend_bytes = store.addend.row_stride * kWordBytes;
  const int64_t along = store.addend.column_stride;
  std::byte* const out = store.out.data + row * out_bytes + column * kWordBytes;
  const std::byte* const addend = store.addend.data;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    std::byte* const to = out + i * out_bytes;
    if (addend == nullptr) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) StoreVec(alpha * sums[i][v], to + v * kVectorBytes);
      continue;
    }
    const std::byte* const from = addend + (row + i) * addend_bytes + column * along * kWordBytes;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const F32 term = along != 0 ? LoadVec<float>(from + v * kVectorBytes) : BroadcastWord(from);
      StoreVec(MulAdd(beta, term, alpha * sums[i][v]), to + v * kVectorBytes);
    }
  }
}

// The tile that starts at (row, column). Its sums go to `spill` if there is one.
template <class Product, int kRows, int kVectors>
void MultiplyTile(const GemmBlock& block, int64_t row, int64_t column, float* spill) {
  F32 sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int t = 0; t < kRows * kVectors; ++t) sums[t / kVectors][t % kVectors] = F32(0);

  const int64_t row_bytes = block.left.row_stride * kWordBytes;
  const int64_t left_step = block.left.depth_stride * kWordBytes;
  const int64_t right_step = block.right.depth_stride * kWordBytes;
  const int64_t panel = static_cast<uint64_t>(column) / kTileColumns * block.right.panel_stride;
  for (const GemmSegment& segment : block.segments) {
    const std::byte* left = block.left.data + row * row_bytes + segment.left * kWordBytes;
    const std::byte* right = block.right.data + (panel + segment.right) * kWordBytes;
    for (int64_t p = block.depth; p > 0; --p, left += left_step, right += right_step) {
      F32 b[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) b[v] = LoadVec<float>(right + v * kVectorBytes);
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const F32 a = BroadcastWord(left + i * row_bytes);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[i][v] = Product::Add(a, b[v], sums[i][v]);
      }
    }
  }

  if (spill == nullptr) return StoreDirectly(sums, block.store, row, column);
#pragma GCC unroll 32
  for (int t = 0; t < kRows * kVectors; ++t) {
    hn::Store(sums[t / kVectors][t % kVectors].raw, F32::Tag(),
              spill + t / kVectors * kTileColumns + t % kVectors * kWordLanes);
  }
}

using Tile = void (*)(const GemmBlock&, int64_t, int64_t, float*);

template <class Product, class Numbers = std::make_integer_sequence<int, kTileRows * kTileVectors>>
struct Tiles;

template <class Product, int... kNumbers>
struct Tiles<Product, std::integer_sequence<int, kNumbers...>> {
  static constexpr Tile kBySize[] = {
      &MultiplyTile<Product, kNumbers / kTileVectors + 1, kNumbers % kTileVectors + 1>...};
};

// The output is wanted when the tile ends, and most likely lies in no near cache.
HWY_INLINE void ExpectOutput(const Matrix& out, int64_t rows, int64_t columns) {
  if (out.column_stride != 1) return;
  const int64_t size = SizeOf(out.dtype);
  for (int64_t i = 0; i < rows; ++i) {
    const int64_t start = i * out.row_stride * size;
    for (int64_t at = 0; at < columns * size; at += 64) Prefetch(out.data, start + at);
    Prefetch(out.data, start + columns * size - 1);
  }
}

template <class Product>
HWY_FLATTEN void Multiply(const GemmBlock& block) {
  alignas(64) float spill[kTileRows * kTileColumns];
  const bool direct = IsDirect(block.store);
  for (int64_t i = 0, rows = 0; i < block.rows; i += rows) {
    // A strip of one or two rows has too few sums to hide the latency of a multiply-add.
    const int64_t left = block.rows - i;
    rows = left > kTileRows + 2 ? kTileRows : left > kTileRows ? 4 : left;
    for (int64_t j = 0; j < block.columns; j += kTileColumns) {
      const int64_t columns = Least(block.columns - j, kTileColumns);
      const Tile tile =
          Tiles<Product>::kBySize[(rows - 1) * kTileVectors + (columns - 1) / kWordLanes];
      ExpectOutput(block.store.out.From(i, j), rows, columns);
      if (direct && columns % kWordLanes == 0) {
        tile(block, i, j, nullptr);
      } else {
        tile(block, i, j, spill);
        StoreSums(spill, kTileColumns, rows, columns, block.store.From(i, j));
      }
    }
  }
}

template <class Product, int kDepth = Product::kDepthPerWord>
constexpr GemmKernel kKernel = {kTileRows,          kTileColumns,      kWordLanes,        kDepth,
                                &Multiply<Product>, &PackLeft<kDepth>, &PackRight<kDepth>};

}  // namespace

constinit const GemmLoops kGemmLoops = {.fp32 = kKernel<Fp32Product>,
#if HWY_TARGET == HWY_AVX3
                                        .bf16_dot = kKernel<Bf16Product>,
#endif
                                        .store = &StoreSums};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
