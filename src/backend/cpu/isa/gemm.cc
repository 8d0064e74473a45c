// The microkernel of matrix products, and the store that ends it.
#include <hwy/highway.h>

#include <cstring>

#include "backend/cpu/products/gemm_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/gemm_pack.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

// sums = alpha * sums + beta * addend.
template <DType kDType>
HWY_INLINE void AddTerm(float* sums, int64_t pitch, int64_t rows, int64_t columns,
                        const GemmStore& store) {
  const F32 alpha(store.alpha), beta(store.beta);
  const bool repeats = store.addend.column_stride == 0;
  const WordReader<kDType> addend(store.addend, rows, repeats ? 1 : columns);
  const int64_t whole = addend.whole_words();
  for (int64_t i = 0; i < rows; ++i) {
    auto* at = reinterpret_cast<std::byte*>(sums + i * pitch);
    F32 term(0);
    if (repeats) term = F32(hn::GetLane(addend.Some(i, 0).raw));
    for (int64_t j = 0; j < columns; j += kWordLanes, at += kVectorBytes) {
      if (!repeats) term = j < whole ? addend.Whole(i, j) : addend.Some(i, j);
      StoreVec(MulAdd(beta, term, alpha * LoadVec<float>(at)), at);
    }
  }
}

// Returns the factor that the sums still lack.
HWY_NOINLINE float AddAnyTerm(float* sums, int64_t pitch, int64_t rows, int64_t columns,
                              const GemmStore& store) {
  if (store.addend.data == nullptr) return store.alpha;
  if (store.addend.dtype == kFloat32) AddTerm<kFloat32>(sums, pitch, rows, columns, store);
  if (store.addend.dtype == kFloat16) AddTerm<kFloat16>(sums, pitch, rows, columns, store);
  if (store.addend.dtype == kBfloat16) AddTerm<kBfloat16>(sums, pitch, rows, columns, store);
  return 1;
}

template <DType kDType>
HWY_INLINE void WriteSums(const float* sums, int64_t pitch, int64_t rows, int64_t columns,
                          F32 factor, const Matrix out) {
  constexpr int kSize = SizeOf(kDType);
  const int64_t whole = out.column_stride == 1 ? columns & -int64_t{kWordLanes} : 0;
  for (int64_t i = 0; i < rows; ++i) {
    const auto* from = reinterpret_cast<const std::byte*>(sums + i * pitch);
    std::byte* const to = out.data + i * out.row_stride * kSize;
    int64_t j = 0;
    for (; j < whole; j += kWordLanes) {
      StoreInOrder<kDType>(factor * LoadVec<float>(from + j * kWordBytes), to + j * kSize);
    }
    for (; j < columns; j += kWordLanes) {
      Staged staged;
      StoreInOrder<kDType>(factor * LoadVec<float>(from + j * kWordBytes), staged.bytes);
      staged.Scatter<kSize>(to + j * out.column_stride * kSize, out.column_stride,
                            Least(columns - j, kWordLanes));
    }
  }
}

HWY_NOINLINE void StoreSums(float* sums, int64_t pitch, int64_t rows, int64_t columns,
                            const GemmStore& store) {
  const F32 factor(AddAnyTerm(sums, pitch, rows, columns, store));
  const Matrix& out = store.out;
  if (out.dtype == kFloat32) return WriteSums<kFloat32>(sums, pitch, rows, columns, factor, out);
  if (out.dtype == kFloat16) return WriteSums<kFloat16>(sums, pitch, rows, columns, factor, out);
  WriteSums<kBfloat16>(sums, pitch, rows, columns, factor, out);
}

template <class Product>
HWY_INLINE void StoreSpilled(float* sums, int64_t rows, int64_t columns, const GemmStore& store) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (Product::kDepthPerWord == 2) {
    if (store.out.dtype == kBfloat16 && store.out.column_stride == 1) {
      const F32 factor(AddAnyTerm(sums, kTileColumns, rows, columns, store));
      const uint64_t wanted = _bzhi_u64(~0ULL, columns);
      for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 2
        for (int64_t j = 0; j < kTileColumns; j += 32) {
          if (j >= columns) break;
          const auto* from = reinterpret_cast<const std::byte*>(sums + i * kTileColumns + j);
          _mm512_mask_storeu_epi16(
              store.out.data + (i * store.out.row_stride + j) * 2, wanted >> j,
              _mm512_castps_si512(Product::Narrow(factor * LoadVec<float>(from),
                                                  factor * LoadVec<float>(from + kVectorBytes))
                                      .raw.raw));
        }
      }
      return;
    }
  }
#endif
  StoreSums(sums, kTileColumns, rows, columns, store);
}

// Brings a block's `upcoming` memory nearer, a cache line at a time, while its tiles multiply.
class Fetcher {
 public:
  HWY_INLINE Fetcher(std::span<const GemmRuns> upcoming, int64_t tiles) : next_(upcoming.data()) {
    for (const GemmRuns& runs : upcoming) lines_ += runs.count * LinesOf(runs);
    share_ = lines_ > 0 && tiles > 0 ? (lines_ + tiles - 1) / tiles : 0;
  }

  // How often a tile that may do so `most` times is to call FetchLine.
  HWY_INLINE int64_t TakeShare(int64_t most) {
    const int64_t lines = Least(Least(share_, lines_), most);
    lines_ -= lines;
    return lines;
  }

  HWY_INLINE void FetchLine() {
    if (HWY_UNLIKELY(at_ >= end_)) StartRun();
    __builtin_prefetch(reinterpret_cast<const void*>(at_), 0, 2);  // NOLINT(*-int-to-ptr)
    at_ += 64;
  }

 private:
  // Exact if every run starts where the first does in its line.
  static HWY_INLINE int64_t LinesOf(const GemmRuns& runs) {
    return (static_cast<int64_t>(reinterpret_cast<uintptr_t>(runs.data) % 64) + runs.bytes + 63) /
           64;
  }

  HWY_INLINE void StartRun() {
    while (run_ == next_->count) {
      run_ = 0;
      ++next_;
    }
    at_ = reinterpret_cast<uintptr_t>(next_->data) + run_++ * next_->stride;
    end_ = at_ + LinesOf(*next_) * 64;
  }

  const GemmRuns* next_;
  int64_t lines_ = 0, share_, run_ = 0;
  uintptr_t at_ = 0, end_ = 0;
};

// Tiles with a multiple of this many columns go from the registers straight to the output. 0 if
// none do.
template <class Product>
HWY_INLINE int64_t DirectStep(const GemmStore& store) {
  const Matrix &out = store.out, &addend = store.addend;
  if (out.column_stride != 1) return 0;
  if (addend.data != nullptr) {
    const bool plain = addend.column_stride == 0 || addend.column_stride == 1;
    return plain && addend.dtype == kFloat32 && out.dtype == kFloat32 ? kWordLanes : 0;
  }
  if (Product::kDepthPerWord == 2 && out.dtype == kBfloat16) return int64_t{2} * kWordLanes;
  return out.dtype == kFloat32 ? kWordLanes : 0;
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

// For bfloat16 rows without an addend. The same arithmetic as StoreSpilled.
template <class Product, int kRows, int kVectors>
HWY_INLINE void NarrowDirectly(const F32 (&sums)[kRows][kVectors], const GemmStore& store,
                               int64_t row, int64_t column) {
  const F32 alpha(store.alpha);
  const int64_t out_bytes = store.out.row_stride * 2;
  std::byte* const out = store.out.data + row * out_bytes + column * 2;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 2
    for (int v = 0; v + 1 < kVectors; v += 2) {
      StoreVec(Product::Narrow(alpha * sums[i][v], alpha * sums[i][v + 1]),
               out + i * out_bytes + v * kVectorBytes / 2);
    }
  }
}

template <class Product, int kRows, int kVectors>
HWY_INLINE void AddOuterProduct(const std::byte* left, int64_t row_bytes, const std::byte* right,
                                F32 (&sums)[kRows][kVectors]) {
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

// The tile that starts at (row, column). Its sums go to `spill` if there is one.
template <class Product, int kRows, int kVectors>
void MultiplyTile(const GemmBlock& block, int64_t row, int64_t column, float* spill,
                  Fetcher& fetcher) {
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
    int64_t p = block.depth;
    // Narrow and low tiles are too short to be worth the code.
    if constexpr (kVectors == kTileVectors && kRows > 3) {
      for (const int64_t quiet = p - fetcher.TakeShare(p); p > quiet;
           --p, left += left_step, right += right_step) {
        fetcher.FetchLine();
        AddOuterProduct<Product>(left, row_bytes, right, sums);
      }
    }
    for (; p > 0; --p, left += left_step, right += right_step) {
      AddOuterProduct<Product>(left, row_bytes, right, sums);
    }
  }

  if (spill == nullptr) {
    if constexpr (Product::kDepthPerWord == 2 && kVectors % 2 == 0) {
      if (block.store.out.dtype == kBfloat16)
        return NarrowDirectly<Product>(sums, block.store, row, column);
    }
    return StoreDirectly(sums, block.store, row, column);
  }
#pragma GCC unroll 32
  for (int t = 0; t < kRows * kVectors; ++t) {
    hn::Store(sums[t / kVectors][t % kVectors].raw, F32::Tag(),
              spill + t / kVectors * kTileColumns + t % kVectors * kWordLanes);
  }
}

using Tile = void (*)(const GemmBlock&, int64_t, int64_t, float*, Fetcher&);

template <class Product, class Numbers = std::make_integer_sequence<int, kTileRows * kTileVectors>>
struct Tiles;

template <class Product, int... kNumbers>
struct Tiles<Product, std::integer_sequence<int, kNumbers...>> {
  static constexpr Tile kBySize[] = {
      &MultiplyTile<Product, kNumbers / kTileVectors + 1, kNumbers % kTileVectors + 1>...};
};

// The output is wanted when the tile ends, and most likely lies in no near cache.
HWY_INLINE void ExpectOutput(const Matrix& out, int64_t rows) {
  if (out.column_stride != 1) return;
  constexpr int64_t kBytes = kTileColumns * kWordBytes;
  const bool wide = out.dtype == kFloat32;
  const int64_t row_bytes = out.row_stride * (wide ? 4 : 2);
  for (int64_t i = 0; i < rows; ++i) {
#pragma GCC unroll 4
    for (int64_t at = 0; at < kBytes; at += 64) {
      if (at < kBytes / 2 || wide) Prefetch(out.data, i * row_bytes + at + 63);
    }
  }
}

// Matrix::From without its table of sizes, which every instruction set would define.
HWY_INLINE Matrix Corner(Matrix matrix, int64_t row, int64_t column) {
  if (matrix.data == nullptr) return matrix;
  const int64_t size = matrix.dtype == kFloat32 ? 4 : 2;
  matrix.data += (row * matrix.row_stride + column * matrix.column_stride) * size;
  return matrix;
}

template <class Product>
HWY_FLATTEN void Multiply(const GemmBlock& block) {
  alignas(64) float spill[kTileRows * kTileColumns];
  Fetcher fetcher(block.upcoming,
                  (block.rows + kTileRows - 1) / kTileRows * (block.columns / kTileColumns));
  const GemmStore& store = block.store;
  const int64_t direct_step = DirectStep<Product>(store);
  for (int64_t i = 0, rows = 0; i < block.rows; i += rows) {
    // A strip of one or two rows has too few sums to hide the latency of a multiply-add.
    const int64_t left = block.rows - i;
    rows = left > kTileRows + 2 ? kTileRows : left > kTileRows ? 4 : left;
    for (int64_t j = 0; j < block.columns; j += kTileColumns) {
      const int64_t columns = Least(block.columns - j, kTileColumns);
      const Tile tile =
          Tiles<Product>::kBySize[(rows - 1) * kTileVectors + (columns - 1) / kWordLanes];
      const Matrix out = Corner(store.out, i, j);
      ExpectOutput(out, rows);
      if (direct_step > 0 && (columns & (direct_step - 1)) == 0) {
        tile(block, i, j, nullptr, fetcher);
      } else {
        tile(block, i, j, spill, fetcher);
        StoreSpilled<Product>(spill, rows, columns,
                              {out, Corner(store.addend, i, j), store.alpha, store.beta});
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
