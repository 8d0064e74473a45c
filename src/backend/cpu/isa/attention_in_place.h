// Attention's two products for a few rows, as in decoding. Keys and values are read once, where
// they lie, so memory sets the pace. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/attention_copies.h"

namespace opsnn::cpu::OPSNN_ISA::attention {

inline constexpr int kMostTileRows = 4;

// The most columns, a power of two, whose sums fit the registers that the microkernel's do.
constexpr int ColumnsFor(int rows, int most) {
  int columns = 1;
  while (2 * columns * rows <= kTileRows * kPanelVectors && 2 * columns <= most) columns *= 2;
  return columns;
}

// SizeOf reads a table, which this instruction set's objects must not define.
HWY_INLINE int64_t ElementBytes(DType dtype) {
  return dtype == kFloat64 ? 8 : dtype == kFloat32 ? 4 : 2;
}

// Prefetches rows in the order of memory, which is the fastest, whatever the order in which tiles
// read them.
class RowsAhead {
 public:
  HWY_INLINE RowsAhead(const Matrix& rows, int64_t first, int64_t columns)
      : run_bytes_(columns * ElementBytes(rows.dtype)),
        stride_bytes_(rows.row_stride * ElementBytes(rows.dtype)),
        at_(reinterpret_cast<uintptr_t>(rows.data) + first * stride_bytes_),
        run_end_(run_bytes_ == stride_bytes_ ? UINTPTR_MAX : at_ + run_bytes_) {}

  template <int kBytes>
  HWY_INLINE void Fetch() {
    constexpr int kLines = (kBytes + 63) / 64;
#pragma GCC unroll 8
    for (int line = 0; line < kLines; ++line) {
      __builtin_prefetch(reinterpret_cast<const void*>(at_));  // NOLINT(*-int-to-ptr)
      at_ += kBytes / kLines;
      if (HWY_UNLIKELY(at_ >= run_end_)) {
        run_end_ += stride_bytes_;
        at_ = run_end_ - run_bytes_;
      }
    }
  }

 private:
  uintptr_t run_bytes_, stride_bytes_, at_, run_end_;
};

// Some rows of one head against a stretch of keys.
struct InPlaceTile {
  const float* left;
  float* out;
  int64_t left_pitch, out_pitch, features;
  Matrix keys;
  IndexRange stretch;
};

// Lane i is the sum of the lanes of vector i.
HWY_INLINE F32 SumsOfLanes(F32 (&v)[F32::kLanes]) {
#if HWY_TARGET == HWY_AVX2
  const auto fold = [](F32 a, F32 b) HWY_ATTR -> F32 {
    return F32::Raw{_mm256_shuffle_ps(a.raw.raw, b.raw.raw, 0x88) +
                    _mm256_shuffle_ps(a.raw.raw, b.raw.raw, 0xdd)};
  };
  const F32 low = fold(fold(v[0], v[1]), fold(v[2], v[3]));
  const F32 high = fold(fold(v[4], v[5]), fold(v[6], v[7]));
  return hn::Add(hn::ConcatLowerLower(F32::Tag(), high.raw, low.raw),
                 hn::ConcatUpperUpper(F32::Tag(), high.raw, low.raw));
#else
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int count = F32::kLanes / 2; count > 0; count /= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) {
      v[i] = hn::Add(hn::ConcatEven(F32::Tag(), v[2 * i + 1].raw, v[2 * i].raw),
                     hn::ConcatOdd(F32::Tag(), v[2 * i + 1].raw, v[2 * i].raw));
    }
  }
#endif
  return v[0];
#endif
}

// A last vector of keys is filled up with the last key.
template <DType kDType, int kRows>
struct KeyDots {
  static HWY_INLINE void Run(const InPlaceTile& tile, RowsAhead& ahead) {
    constexpr int kKeys = ColumnsFor(kRows, F32::kLanes < 8 ? F32::kLanes : 8);
    const RowVectors<float, kDType> keys(tile.keys, tile.features);
    const IndexRange stretch = tile.stretch;
    for (int64_t first = stretch.first; first < stretch.end; first += F32::kLanes) {
      F32 dots[kRows][F32::kLanes];
#pragma GCC unroll 1
      for (int lane = 0; lane < F32::kLanes; lane += kKeys) {
        int64_t key[kKeys];
        F32 sums[kRows * kKeys];
#pragma GCC unroll 8
        for (int k = 0; k < kKeys; ++k) {
          key[k] = first + lane + k < stretch.end ? first + lane + k : stretch.end - 1;
        }
#pragma GCC unroll 32
        for (F32& sum : sums) sum = F32(0);
#pragma GCC unroll 2
        for (int64_t j = 0; j < tile.features; j += F32::kLanes) {
          ahead.Fetch<kKeys * F32::kLanes * SizeOf(kDType)>();
          F32 query[kRows];
#pragma GCC unroll 4
          for (int i = 0; i < kRows; ++i) query[i] = Load(tile.left + i * tile.left_pitch + j);
#pragma GCC unroll 8
          for (int k = 0; k < kKeys; ++k) {
            const F32 x = keys.Whole(key[k], j);
#pragma GCC unroll 4
            for (int i = 0; i < kRows; ++i) {
              sums[i * kKeys + k] = MulAdd(query[i], x, sums[i * kKeys + k]);
            }
          }
        }
#pragma GCC unroll 32
        for (int t = 0; t < kRows * kKeys; ++t) dots[t / kKeys][lane + t % kKeys] = sums[t];
      }
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        Store(SumsOfLanes(dots[i]), tile.out + i * tile.out_pitch + first);
      }
    }
  }
};

template <DType kDType, int kRows>
struct ValueSums {
  // Takes the features from `j` on, in tiles that get narrower as they run out.
  template <int kVectors = ColumnsFor(kRows, 8)>
  static HWY_INLINE void Run(const InPlaceTile& tile, RowsAhead& ahead, int64_t j = 0) {
    const RowVectors<float, kDType> values(tile.keys, tile.features);
    for (; j + kVectors * F32::kLanes <= tile.features; j += kVectors * F32::kLanes) {
      F32 sums[kRows * kVectors];
#pragma GCC unroll 32
      for (F32& sum : sums) sum = F32(0);
#pragma GCC unroll 2
      for (int64_t key = tile.stretch.first; key < tile.stretch.end; ++key) {
        ahead.Fetch<kVectors * F32::kLanes * SizeOf(kDType)>();
        F32 weight[kRows];
#pragma GCC unroll 4
        for (int i = 0; i < kRows; ++i) weight[i] = F32(tile.left[i * tile.left_pitch + key]);
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          const F32 x = values.Whole(key, j + v * F32::kLanes);
#pragma GCC unroll 4
          for (int i = 0; i < kRows; ++i) {
            sums[i * kVectors + v] = MulAdd(weight[i], x, sums[i * kVectors + v]);
          }
        }
      }
#pragma GCC unroll 32
      for (int t = 0; t < kRows * kVectors; ++t) {
        float* const to = tile.out + t / kVectors * tile.out_pitch + j + t % kVectors * F32::kLanes;
        Store(Load(to) + sums[t], to);
      }
    }
    if constexpr (kVectors > 1) {
      if (j < tile.features) Run<kVectors / 2>(tile, ahead, j);
    }
  }
};

template <class Tile, DType kDType>
HWY_NOINLINE void ForEachHead(const InPlaceProduct& product, int64_t row, IndexRange stretch,
                              const RowsAhead& start) {
  RowsAhead ahead = start;
  InPlaceTile tile{product.left + row * product.left_pitch,
                   product.out + row * product.out_pitch,
                   product.left_pitch,
                   product.out_pitch,
                   product.features,
                   product.keys,
                   stretch};
  for (int64_t head = product.heads; head > 0; --head) {
    Tile::Run(tile, ahead);
    tile.left += product.head_step;
    tile.out += product.head_step;
    tile.keys.data += tile.features * SizeOf(kDType);
  }
}

// All the heads and rows take a short stretch of keys before the next, so that memory is read
// nearly in order. A head at a time, with only its part of each key, measured half as fast.
template <template <DType, int> class Tile, DType kDType>
HWY_INLINE void InTiles(const InPlaceProduct& product) {
  constexpr decltype(&ForEachHead<Tile<kDType, 1>, kDType>) kByRows[kMostTileRows] = {
      &ForEachHead<Tile<kDType, 1>, kDType>, &ForEachHead<Tile<kDType, 2>, kDType>,
      &ForEachHead<Tile<kDType, 3>, kDType>, &ForEachHead<Tile<kDType, 4>, kDType>};
  constexpr int64_t kBytesAhead = 4096, kMostStretchKeys = 32;
  const int64_t columns = product.heads * product.features, key_bytes = columns * SizeOf(kDType);
  int64_t stretch = F32::kLanes > 8 ? F32::kLanes : 8;
  while (stretch < kMostStretchKeys && 2 * stretch * key_bytes <= kBytesAhead) stretch *= 2;
  const int64_t lead = stretch * key_bytes < kBytesAhead ? 2 * stretch : stretch;

  // In case the product before had no way of knowing.
  RowsAhead opening(product.keys, 0, columns);
  for (int64_t left = (lead < product.count ? lead : product.count) * key_bytes; left > 0;
       left -= 64) {
    opening.Fetch<64>();
  }
  for (int64_t key = 0; key < product.count; key += stretch) {
    const int64_t end = key + stretch < product.count ? key + stretch : product.count;
    const int64_t beyond = key + lead - product.count;
    const RowsAhead ahead = beyond < 0 ? RowsAhead(product.keys, key + lead, columns)
                                       : RowsAhead(product.next, beyond, columns);
    for (int64_t row = 0, rows = 0; row < product.rows; row += rows) {
      const int64_t left = product.rows - row;
      const int64_t tiles = (left + kMostTileRows - 1) / kMostTileRows;
      rows = (left + tiles - 1) / tiles;
      kByRows[rows - 1](product, row, {key, end}, ahead);
    }
  }
}

template <template <DType, int> class Tile>
void InPlace(const InPlaceProduct& product) {
  if (product.keys.dtype == kFloat32) return InTiles<Tile, kFloat32>(product);
  if (product.keys.dtype == kFloat16) return InTiles<Tile, kFloat16>(product);
  InTiles<Tile, kBfloat16>(product);
}

}  // namespace opsnn::cpu::OPSNN_ISA::attention
