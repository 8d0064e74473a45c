// Attention's two products for a few rows, as in decoding. Keys and values are read once, where
// they lie, so memory sets the pace. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/attention_copies.h"

namespace opsnn::cpu::OPSNN_ISA::attention {

inline constexpr int kMostTileRows = 4;
// A stretch of keys stays in the L1 cache for all the tiles that need it.
inline constexpr int64_t kStretchKeys = 16;

// The most columns, a power of two, whose sums fit the registers that the microkernel's do.
constexpr int ColumnsFor(int rows, int most) {
  int columns = 1;
  while (2 * columns * rows <= kTileRows * kPanelVectors && 2 * columns <= most) columns *= 2;
  return columns;
}

// Prefetches the next stretch in the order of memory, which is the fastest, whatever the order in
// which tiles read this one.
template <DType kDType>
class Lookahead {
 public:
  HWY_INLINE Lookahead(const InPlaceProduct& product, IndexRange stretch)
      : run_bytes_(product.features * kSize),
        stride_bytes_(product.keys.row_stride * kSize),
        at_(reinterpret_cast<uintptr_t>(product.keys.data) + stretch.end * stride_bytes_) {
    if (stride_bytes_ == run_bytes_) stride_bytes_ = run_bytes_ *= kStretchKeys;
    end_ = at_ + run_bytes_;
  }

  // As many bytes as so many vectors take.
  template <int kVectors>
  HWY_INLINE void Fetch() {
    constexpr int kBytes = kVectors * F32::kLanes * kSize;
#pragma GCC unroll 8
    for (int done = 0; done < kBytes; done += 64) {
      __builtin_prefetch(reinterpret_cast<const void*>(at_));  // NOLINT(*-int-to-ptr)
      at_ += kBytes < 64 ? kBytes : 64;
      if (HWY_UNLIKELY(at_ >= end_)) {
        end_ += stride_bytes_;
        at_ = end_ - run_bytes_;
      }
    }
  }

 private:
  static constexpr int kSize = SizeOf(kDType);

  uintptr_t run_bytes_, stride_bytes_, at_, end_;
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
  static HWY_NOINLINE void Run(const InPlaceProduct& original, int64_t row, IndexRange stretch) {
    constexpr int kKeys = ColumnsFor(kRows, F32::kLanes < 8 ? F32::kLanes : 8);
    const InPlaceProduct product = original;
    const RowVectors<float, kDType> keys(product.keys, product.features);
    const float* const queries = product.left + row * product.left_pitch;
    Lookahead<kDType> ahead(product, stretch);
    for (int64_t first = stretch.first; first < stretch.end; first += F32::kLanes) {
      F32 dots[kRows][F32::kLanes];
#pragma GCC unroll 1
      for (int tile = 0; tile < F32::kLanes; tile += kKeys) {
        int64_t key[kKeys];
        F32 sums[kRows * kKeys];
#pragma GCC unroll 8
        for (int k = 0; k < kKeys; ++k) {
          key[k] = first + tile + k < stretch.end ? first + tile + k : stretch.end - 1;
        }
#pragma GCC unroll 32
        for (F32& sum : sums) sum = F32(0);
#pragma GCC unroll 1
        for (int64_t j = 0; j < product.features; j += F32::kLanes) {
          ahead.template Fetch<kKeys>();
          F32 query[kRows];
#pragma GCC unroll 4
          for (int i = 0; i < kRows; ++i) query[i] = Load(queries + i * product.left_pitch + j);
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
        for (int t = 0; t < kRows * kKeys; ++t) dots[t / kKeys][tile + t % kKeys] = sums[t];
      }
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        Store(SumsOfLanes(dots[i]), product.out + (row + i) * product.out_pitch + first);
      }
    }
  }
};

template <DType kDType, int kRows>
struct ValueSums {
  static HWY_NOINLINE void Run(const InPlaceProduct& original, int64_t row, IndexRange stretch) {
    const InPlaceProduct product = original;
    Lookahead<kDType> ahead(product, stretch);
    From<ColumnsFor(kRows, 8)>(product, row, stretch, 0, ahead);
  }

  // Takes the features from `j` on, in tiles that get narrower as they run out.
  template <int kVectors>
  static HWY_INLINE void From(const InPlaceProduct& product, int64_t row, IndexRange stretch,
                              int64_t j, Lookahead<kDType>& ahead) {
    const RowVectors<float, kDType> values(product.keys, product.features);
    const float* const weights = product.left + row * product.left_pitch;
    for (; j + kVectors * F32::kLanes <= product.features; j += kVectors * F32::kLanes) {
      F32 sums[kRows * kVectors];
#pragma GCC unroll 32
      for (F32& sum : sums) sum = F32(0);
#pragma GCC unroll 1
      for (int64_t key = stretch.first; key < stretch.end; ++key) {
        ahead.template Fetch<kVectors>();
        F32 weight[kRows];
#pragma GCC unroll 4
        for (int i = 0; i < kRows; ++i) weight[i] = F32(weights[i * product.left_pitch + key]);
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
        float* const to =
            product.out + (row + t / kVectors) * product.out_pitch + j + t % kVectors * F32::kLanes;
        Store(Load(to) + sums[t], to);
      }
    }
    if constexpr (kVectors > 1) From<kVectors / 2>(product, row, stretch, j, ahead);
  }
};

template <template <DType, int> class Tile, DType kDType>
HWY_INLINE void InTiles(const InPlaceProduct& product) {
  constexpr decltype(&Tile<kDType, 1>::Run) kByRows[kMostTileRows] = {
      &Tile<kDType, 1>::Run, &Tile<kDType, 2>::Run, &Tile<kDType, 3>::Run, &Tile<kDType, 4>::Run};
  for (int64_t key = 0; key < product.count; key += kStretchKeys) {
    const int64_t end = key + kStretchKeys < product.count ? key + kStretchKeys : product.count;
    for (int64_t row = 0, rows = 0; row < product.rows; row += rows) {
      const int64_t left = product.rows - row;
      rows = left > kMostTileRows ? (left + 1) / 2 : left;
      kByRows[rows - 1](product, row, {key, end});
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
