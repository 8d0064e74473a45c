// The vector loops of the reduction and scan engines.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "backend/cpu/reduce_loops.h"
#include "engine/formula.h"
#include "tiling/cpu_reduction.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/reduce_loop.h"
#include "ops/reductions/reducers.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <class R, DType kDType>
constexpr BlockLoops LoopsIfVectorised() {
  if constexpr (R::kVectorised.contains(kDType)) {
    return {&ReduceLoop<R, kDType>::Rows, &ReduceLoop<R, kDType>::Columns};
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

HWY_INLINE void StoreNarrowed(F64 x, std::byte* to) {
  hn::StoreU(hn::DemoteTo(Widened::Narrow(), x.raw), Widened::Narrow(),
             reinterpret_cast<float*>(to));
}

void Scale(const Total* totals, double factor, std::byte* out, int64_t count) {
  int64_t i = 0;
  for (; F64::kLanes > 2 && i + F64::kLanes <= count; i += F64::kLanes) {
    StoreNarrowed(LoadVec<double>(reinterpret_cast<const std::byte*>(totals + i)) * F64(factor),
                  out + 4 * i);
  }
  for (; i < count; ++i) {
    const auto result = static_cast<float>(totals[i].real * factor);
    std::memcpy(out + 4 * i, &result, 4);
  }
}

#if HWY_TARGET == HWY_AVX3
template <int kBy>
HWY_INLINE F64 PlusEarlierLanes(F64 x) {
  const __m512i bits = _mm512_castpd_si512(x.raw.raw);
  const __m512i earlier = _mm512_maskz_alignr_epi64(0xff << kBy & 0xff, bits, bits, 8 - kBy);
  return x + F64(F64::Raw{_mm512_castsi512_pd(earlier)});
}
#endif

// Each step's sums are formed apart from the total, so that only one addition waits for the last.
double Scan(double total, const std::byte* x, std::byte* out, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX3
  F64 carry(total);
  for (; i + F64::kLanes <= count; i += F64::kLanes) {
    const F64 terms = hn::PromoteTo(
        F64::Tag(), hn::LoadU(Widened::Narrow(), reinterpret_cast<const float*>(x + 4 * i)));
    const F64 sums = PlusEarlierLanes<4>(PlusEarlierLanes<2>(PlusEarlierLanes<1>(terms)));
    StoreNarrowed(carry + sums, out + 4 * i);
    carry = carry +
            F64(F64::Raw{_mm512_maskz_permutexvar_pd(0xff, _mm512_set1_epi64(7), sums.raw.raw)});
  }
  total = hn::GetLane(carry.raw);
#endif
  for (; i + 2 <= count; i += 2) {
    float pair[2];
    std::memcpy(pair, x + 4 * i, sizeof pair);
    const double first = pair[0], both = first + pair[1];
    const float sums[] = {static_cast<float>(total + first), static_cast<float>(total + both)};
    std::memcpy(out + 4 * i, sums, sizeof sums);
    total += both;
  }
  if (i < count) {
    float last;
    std::memcpy(&last, x + 4 * i, 4);
    last = static_cast<float>(total += last);
    std::memcpy(out + 4 * i, &last, 4);
  }
  return total;
}

}  // namespace

constinit const ReductionLoops kReductionLoops = {&Find, &Scale, &Scan};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
