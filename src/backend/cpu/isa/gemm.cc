// The microkernel of matrix products, and the store that ends it.
#include <hwy/highway.h>

#include <cstring>

#include "backend/cpu/products/gemm_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/gemm_fetcher.h"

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

// Six rows from two addresses and a stride, which leaves x86 some registers for the prefetching.
// With pointers, or without the barrier, GCC keeps a register for each row or each word.
struct Strip {
  HWY_INLINE F32 Word(int row, int word) const {
    const uintptr_t start = (row < 3 ? upper : lower) + row % 3 * row_bytes;
    return BroadcastWord(reinterpret_cast<const std::byte*>(start) +  // NOLINT(*-int-to-ptr)
                         word * kWordBytes);
  }

  HWY_INLINE void Advance(int64_t bytes) {
    upper += bytes;
    lower += bytes;
    asm("" : "+r"(upper), "+r"(lower), "+r"(row_bytes));
  }

  uintptr_t upper, lower;
  int64_t row_bytes;
};

template <class Product, int kRows, int kVectors>
HWY_INLINE void AddOuterProduct(const Strip& left, int word, const std::byte* right,
                                F32 (&sums)[kRows][kVectors]) {
  F32 b[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) b[v] = LoadVec<float>(right + v * kVectorBytes);
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    const F32 a = left.Word(i, word);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[i][v] = Product::Add(a, b[v], sums[i][v]);
  }
}

constexpr int kTurnWords = 8 / kTileVectors;

// One turn of the unrolled loop, for contiguous rows and a packed panel.
template <class Product, int kRows>
struct Turn {
  static constexpr int64_t kWordOfPanel = kTileColumns * kWordBytes;  // In bytes.

  HWY_INLINE void operator()() const {
#pragma GCC unroll 4
    for (int word = 0; word < kTurnWords; ++word) {
      // The panel comes from L2. Wider ones would take too many of these.
      if constexpr (kWordOfPanel == 64) Prefetch(right, (word + 8) * kWordOfPanel);
      AddOuterProduct<Product>(left, word, right + word * kWordOfPanel, sums);
    }
    left.Advance(kTurnWords * kWordBytes);
    right += kTurnWords * kWordOfPanel;
  }

  Strip& left;
  const std::byte*& right;
  F32 (&sums)[kRows][kTileVectors];
};

// Narrow and low tiles are too short to be worth the code of an unrolled loop.
constexpr bool HasTurns(int64_t rows, int64_t vectors) {
  return rows > 3 && vectors == kTileVectors;
}

HWY_INLINE int64_t TurnsOf(const GemmBlock& block) {
  const bool suits = block.left.depth_stride == 1 && block.right.depth_stride == kTileColumns;
  constexpr int64_t kLeastDepth = 64;  // That repays starting the prefetches.
  return suits && block.depth >= kLeastDepth ? block.depth / kTurnWords : 0;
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
    const auto top =
        reinterpret_cast<uintptr_t>(block.left.data + row * row_bytes + segment.left * kWordBytes);
    Strip left{top, top + 3 * row_bytes, row_bytes};
    const std::byte* right = block.right.data + (panel + segment.right) * kWordBytes;
    int64_t p = block.depth;
    if constexpr (HasTurns(kRows, kVectors)) {
      const int64_t turns = TurnsOf(block);
      fetcher.Beside(turns, Turn<Product, kRows>{left, right, sums});
      p -= turns * kTurnWords;
    }
#pragma GCC unroll 1
    for (; p > 0; --p, left.Advance(left_step), right += right_step) {
      AddOuterProduct<Product>(left, 0, right, sums);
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
  int64_t strips = (block.rows + kTileRows - 1) / kTileRows;
  const int64_t turns = TurnsOf(block);
  Fetcher fetcher(block.upcoming, strips * (block.columns / kTileColumns) * turns);
  const GemmStore& store = block.store;
  const int64_t direct_step = DirectStep<Product>(store);
  for (int64_t i = 0, rows = 0; i < block.rows; i += rows, --strips) {
    // A low strip has too few sums to hide the latency of a multiply-add, so the last strips each
    // give up a row: 32 rows are 6 + 6 + 5 + 5 + 5 + 5.
    for (rows = kTileRows; (rows - 1) * strips >= block.rows - i;) --rows;
    for (int64_t j = 0; j < block.columns; j += kTileColumns) {
      const int64_t columns = Least(block.columns - j, kTileColumns);
      const int64_t vectors = (columns + kWordLanes - 1) / kWordLanes;
      const Tile tile = Tiles<Product>::kBySize[(rows - 1) * kTileVectors + vectors - 1];
      const Matrix out = Corner(store.out, i, j);
      fetcher.ExpectOutput(out, rows, columns, HasTurns(rows, vectors) ? turns : 0);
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

constinit const GemmLoops kGemmLoops = {.fp32 = kKernel<PinnedFp32Product>,
#if HWY_TARGET == HWY_AVX3
                                        .bf16_dot = kKernel<Bf16Product>,
#endif
                                        .store = &StoreSums};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
