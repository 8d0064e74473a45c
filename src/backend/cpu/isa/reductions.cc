// The vector loops of the reduction, scan and ranking engines.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "backend/cpu/reductions/loops.h"
#include "backend/cpu/reductions/rank_keys.h"
#include "engine/formula.h"
#include "math/element.h"
#include "tiling/cpu_reduction.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/reduce_loop.h"
#include "ops/reductions/reducers.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <class R, DType kDType>
constexpr BlockLoops LoopsIfVectorised() {
  if constexpr (R::kVectorised.contains(kDType)) {
    return {&ReduceLoop<R, kDType>::Rows, &ReduceLoop<R, kDType>::Columns,
            &ReduceLoop<R, kDType>::ShortColumns};
  } else {
    return {};
  }
}

template <DType kDType, class... Each>
BlockLoops FindFor(int reducer, bool locate, OperatorList<Each...> /*list*/) {
  using Largest = ReduceLoop<ops::LargestElement, kDType>;
  static constexpr BlockLoops kLoopsByReducer[] = {LoopsIfVectorised<Each, kDType>()...};
  if (locate) return {&Largest::LocateInRows, &Largest::LocateInColumns};
  return kLoopsByReducer[reducer];
}

BlockLoops Find(int reducer, DType dtype, bool locate) {
  if (dtype == kFloat32) return FindFor<kFloat32>(reducer, locate, ops::Reducers());
  if (dtype == kFloat16) return FindFor<kFloat16>(reducer, locate, ops::Reducers());
  if (dtype == kBfloat16) return FindFor<kBfloat16>(reducer, locate, ops::Reducers());
  return {};
}

HWY_INLINE F64 LoadWidened(const std::byte* from) {
  return hn::PromoteTo(F64::Tag(),
                       hn::LoadU(Widened::Narrow(), reinterpret_cast<const float*>(from)));
}

HWY_INLINE void StoreNarrowed(F64 x, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  // Highway's emulation turns an infinity into the largest finite number.
  double lanes[F64::kLanes];
  hn::StoreU(x.raw, F64::Tag(), lanes);
  for (int i = 0; i < F64::kLanes; ++i) StoreUnaligned(to + 4 * i, static_cast<float>(lanes[i]));
#else
  hn::StoreU(hn::DemoteTo(Widened::Narrow(), x.raw), Widened::Narrow(),
             reinterpret_cast<float*>(to));
#endif
}

[[gnu::flatten]] void Scale(const Total* totals, double factor, std::byte* out, int64_t count) {
  int64_t i = 0;
  for (; i + F64::kLanes <= count; i += F64::kLanes) {
    StoreNarrowed(LoadVec<double>(reinterpret_cast<const std::byte*>(totals + i)) * F64(factor),
                  out + 4 * i);
  }
  for (; i < count; ++i) StoreUnaligned(out + 4 * i, static_cast<float>(totals[i].real * factor));
}

#if HWY_TARGET == HWY_AVX3
template <int kBy>
HWY_INLINE F64 PlusEarlierLanes(F64 x) {
  const __m512i bits = _mm512_castpd_si512(x.raw.raw);
  const __m512i earlier = _mm512_maskz_alignr_epi64(0xff << kBy & 0xff, bits, bits, 8 - kBy);
  return x + F64(F64::Raw{_mm512_castsi512_pd(earlier)});
}
#endif

template <bool kMultiplies, class T>
HWY_INLINE T Joined(T a, T b) {
  return kMultiplies ? a * b : a + b;
}

// Each step's sums are formed apart from the total, so that only one addition waits for the last.
template <bool kMultiplies>
HWY_INLINE double ScanLine(double total, const std::byte* x, std::byte* out, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX3
  F64 carry(total);
  for (; !kMultiplies && i + F64::kLanes <= count; i += F64::kLanes) {
    const F64 sums =
        PlusEarlierLanes<4>(PlusEarlierLanes<2>(PlusEarlierLanes<1>(LoadWidened(x + 4 * i))));
    StoreNarrowed(carry + sums, out + 4 * i);
    carry = carry +
            F64(F64::Raw{_mm512_maskz_permutexvar_pd(0xff, _mm512_set1_epi64(7), sums.raw.raw)});
  }
  total = hn::GetLane(carry.raw);
#endif
  for (; i + 2 <= count; i += 2) {
    const double first = LoadUnaligned<float>(x + 4 * i);
    const double both = Joined<kMultiplies, double>(first, LoadUnaligned<float>(x + 4 * i + 4));
    StoreUnaligned(out + 4 * i, static_cast<float>(Joined<kMultiplies>(total, first)));
    total = Joined<kMultiplies>(total, both);
    StoreUnaligned(out + 4 * i + 4, static_cast<float>(total));
  }
  if (i < count) {
    total = Joined<kMultiplies, double>(total, LoadUnaligned<float>(x + 4 * i));
    StoreUnaligned(out + 4 * i, static_cast<float>(total));
  }
  return total;
}

template <bool kMultiplies>
[[gnu::flatten]] double ScanLines(double start, const std::byte* x, std::byte* out, int64_t length,
                                  int64_t lines) {
  double last = start;
  for (int64_t at = 0; at < 4 * length * lines; at += 4 * length)
    last = ScanLine<kMultiplies>(start, x + at, out + at, length);
  return last;
}

template <bool kMultiplies>
[[gnu::flatten]] void ScanAcross(double* totals, const std::byte* x, std::byte* out,
                                 int64_t count) {
  int64_t i = 0;
  for (; i + F64::kLanes <= count; i += F64::kLanes) {
    auto* at = reinterpret_cast<std::byte*>(totals + i);
    const F64 sums = Joined<kMultiplies>(LoadVec<double>(at), LoadWidened(x + 4 * i));
    StoreVec(sums, at);
    StoreNarrowed(sums, out + 4 * i);
  }
  for (; i < count; ++i) {
    totals[i] = Joined<kMultiplies, double>(totals[i], LoadUnaligned<float>(x + 4 * i));
    StoreUnaligned(out + 4 * i, static_cast<float>(totals[i]));
  }
}

[[gnu::flatten]] void DeviateAlong(const std::byte* x, int64_t count, const double* shifts,
                                   double* sums, double* squares) {
  const F64 shift(*shifts), zero(0.0);
  F64 sum[4] = {zero, zero, zero, zero}, square[4] = {zero, zero, zero, zero};
  int64_t i = 0;
  while (i + int64_t{4} * F64::kLanes <= count) {
    for (int k = 0; k < 4; ++k, i += F64::kLanes) {
      const F64 deviation = LoadWidened(x + 4 * i) - shift;
      sum[k] = sum[k] + deviation;
      square[k] = MulAdd(deviation, deviation, square[k]);
    }
  }
  const F64 all = sum[0] + sum[1] + (sum[2] + sum[3]);
  const F64 all_squares = square[0] + square[1] + (square[2] + square[3]);
  double first = hn::GetLane(hn::SumOfLanes(F64::Tag(), all.raw));
  double second = hn::GetLane(hn::SumOfLanes(F64::Tag(), all_squares.raw));
  for (; i < count; ++i) {
    const double deviation = LoadUnaligned<float>(x + 4 * i) - *shifts;
    first += deviation;
    second += deviation * deviation;
  }
  *sums += first;
  *squares += second;
}

[[gnu::flatten]] void DeviateAcross(const std::byte* HWY_RESTRICT x, int64_t count,
                                    const double* HWY_RESTRICT shifts, double* HWY_RESTRICT sums,
                                    double* HWY_RESTRICT squares) {
  for (int64_t i = 0; i < count; ++i) {
    const double deviation = LoadUnaligned<float>(x + 4 * i) - shifts[i];
    sums[i] += deviation;
    squares[i] += deviation * deviation;
  }
}

// NaN is looked for apart, since the processors' minima and maxima may drop it.
template <class T, int kSize = sizeof(T), class Wide>
HWY_INLINE void ExtendAs(const std::byte* x, int64_t count, Wide& least, Wide& largest) {
  using V = Vec<T>;
  constexpr int kChains = 4, kStep = kChains * V::kLanes;
  bool has_nan = least != least;  // NOLINT(misc-redundant-expression)
  const auto take = [&](Wide value) {
    least = value < least ? value : least;
    largest = value > largest ? value : largest;
    has_nan |= value != value;  // NOLINT(misc-redundant-expression)
  };
  const auto load = [x](int64_t at) -> V {
    if constexpr (kSize == 2) {
      return LoadInOrder<kBfloat16>(x + 2 * at);
    } else {
      return LoadVec<T>(x + at * kSize);
    }
  };
  int64_t i = 0;
  if (count >= kStep) {
    V low[kChains], high[kChains];
    for (int k = 0; k < kChains; ++k) low[k] = high[k] = load(0);
    auto nans = hn::FirstN(typename V::Tag(), 0);
    while (i + kStep <= count) {
      for (int k = 0; k < kChains; ++k, i += V::kLanes) {
        const V value = load(i);
        low[k] = hn::Min(low[k].raw, value.raw);
        high[k] = hn::Max(high[k].raw, value.raw);
        if constexpr (std::is_floating_point_v<T>) nans = hn::Or(nans, IsNan(value));
      }
    }
    has_nan |= V::Any(nans);
    T lanes[2][V::kLanes];
    hn::StoreU(hn::Min(hn::Min(low[0].raw, low[1].raw), hn::Min(low[2].raw, low[3].raw)),
               typename V::Tag(), lanes[0]);
    hn::StoreU(hn::Max(hn::Max(high[0].raw, high[1].raw), hn::Max(high[2].raw, high[3].raw)),
               typename V::Tag(), lanes[1]);
    for (int k = 0; k < V::kLanes; ++k) take(lanes[0][k]), take(lanes[1][k]);
  }
  for (; i < count; ++i) {
    if constexpr (kSize == 2) {
      take(__builtin_bit_cast(float, uint32_t{LoadUnaligned<uint16_t>(x + 2 * i)} << 16));
    } else {
      take(LoadUnaligned<T>(x + i * kSize));
    }
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (has_nan) least = largest = __builtin_nan("");
  }
}

[[gnu::flatten]] void Extend(DType dtype, const std::byte* x, int64_t count, Extremes& range) {
  if (dtype == kInt64) return ExtendAs<int64_t>(x, count, range.least.whole, range.largest.whole);
  if (dtype == kFloat32) return ExtendAs<float>(x, count, range.least.real, range.largest.real);
  if (dtype == kBfloat16) return ExtendAs<float, 2>(x, count, range.least.real, range.largest.real);
  ExtendAs<double>(x, count, range.least.real, range.largest.real);
}

template <class T>
HWY_INLINE void FindChangesAs(const std::byte* HWY_RESTRICT x, int64_t count,
                              bool* HWY_RESTRICT flags) {
  for (int64_t i = 0; i < count; ++i) {
    flags[i] = LoadUnaligned<T>(x + (i + 1) * sizeof(T)) != LoadUnaligned<T>(x + i * sizeof(T));
  }
}

[[gnu::flatten]] void FindChanges(DType dtype, const std::byte* x, int64_t count, bool* flags) {
  if (dtype == kInt64) return FindChangesAs<int64_t>(x, count, flags);
  dtype == kFloat32 ? FindChangesAs<float>(x, count, flags)
                    : FindChangesAs<double>(x, count, flags);
}

void MakeNarrowKeys(uint32_t* keys, int64_t count, bool floats, bool descending) {
  MakeKeys(keys, count, floats, descending);
}

void CountNarrowPlaces(const uint32_t* keys, int count, uint32_t* places) {
  CountPlaces(keys, count, places);
}

}  // namespace

constinit const ReductionLoops kReductionLoops = {.find = &Find,
                                                  .scale = &Scale,
                                                  .sums = {&ScanLines<false>, &ScanAcross<false>},
                                                  .products = {&ScanLines<true>, &ScanAcross<true>},
                                                  .deviate_along = &DeviateAlong,
                                                  .deviate_across = &DeviateAcross,
                                                  .extend = &Extend,
                                                  .find_changes = &FindChanges,
                                                  .make_keys = &MakeNarrowKeys,
                                                  .count_places = &CountNarrowPlaces};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
