// The step loop for operands that are all bfloat16, where shuffling them into order would take most
// of the time. Like Storage<kBfloat16>, it takes the even and the odd elements as two vectors. It
// gives the bits of StepLoopOf. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/step_loop.h"

namespace opsnn::cpu::OPSNN_ISA {

// The gradient is plain bfloat16, and state that is in use is rounded at random.
template <class Rule, Codec kWeight, Codec kFirst, Codec kSecond>
class PairedStepLoopOf {
 public:
  [[gnu::flatten]] static void Run(const StepArguments& arguments) {
    // Local copies, which the compiler knows that no store can change.
    const StepArguments a = arguments;
    const auto context = MakeContext<Rule, F32>(a.coefficients, a.on & ~Formula::kOff);
    // No NaN may have bits in its lower half, for the rounding below would carry them upward.
    const F32 factor(__builtin_isnan(a.factor) ? __builtin_nanf("") : static_cast<float>(a.factor));

    for (int64_t start = 0; start < a.count; start += kStateBlock) {
      const Elements<2> weights(a.operands[0].data, start), gradients(a.operands[1].data, start);
      const Elements<2> sides(kKahan ? a.operands[0].side : a.operands[0].data, start);
      const Elements<2> first(a.operands[kHasFirst ? 2 : 0].data, start);
      const Elements<2> second(a.operands[kHasSecond ? 3 : 0].data, start);
      Noise noise(a.noise, start, Noise::Order::kEvenThenOdd);

      for (int i = 0; i < kStateBlock; i += 2 * F32::kLanes) {
        if (a.prefetch && i % kPrefetchStep == 0) {
          weights.Prefetch(i), gradients.Prefetch(i);
          if constexpr (kKahan) sides.Prefetch(i);
          if constexpr (kHasFirst) first.Prefetch(i);
          if constexpr (kHasSecond) second.Prefetch(i);
        }
        F32 p[2], g[2], lost[2], x[2] = {F32(0), F32(0)}, y[2] = {F32(0), F32(0)};
        Pairs::Load(weights[i], p);
        Pairs::Load(gradients[i], g);
        if constexpr (kKahan) Pairs::Load(sides[i], lost);
        if constexpr (kHasFirst) Pairs::Load(first[i], x);
        if constexpr (kHasSecond) Pairs::Load(second[i], y);

        U32 dither[2];
#pragma GCC unroll 2
        for (int k = 0; k < 2; ++k) {
          F32 unused(0);
          if constexpr (kKahan) p[k] = Compensated<kBfloat16>(p[k], lost[k]);
          Formula::Apply(context, p[k], g[k] * factor, x[k], y[k], unused);
          dither[k] = ShiftRight<16>(noise.Next(k * F32::kLanes));
          if constexpr (kKahan) {
            const F32 nearest = BitCast<F32>(RoundUpperHalf(BitCast<U32>(p[k])) & U32(0xffff0000));
            lost[k] = LostInRounding(p[k], nearest);
            p[k] = nearest;
          }
        }

        if constexpr (kHasFirst) StoreDithered(x, dither, first[i]);
        if constexpr (kHasSecond) StoreDithered(y, dither, second[i]);
        if constexpr (kKahan) {
          StoreDithered(lost, dither, sides[i]);
          StoreVec(ShiftRight<16>(BitCast<U32>(p[0])) | BitCast<U32>(p[1]), weights[i]);
        } else {
          StoreDithered(p, dither, weights[i]);
        }
      }
    }
  }

 private:
  using Pairs = Storage<kBfloat16>;
  using Formula = StepFormula<Rule, kFirst, kSecond, Codec::kUnused>;
  static constexpr bool kKahan = kWeight == Codec::kKahanBfloat16;
  static constexpr bool kHasFirst = kFirst != Codec::kUnused,
                        kHasSecond = kSecond != Codec::kUnused;

  static HWY_INLINE void StoreDithered(const F32* values, const U32* dither, std::byte* to) {
    const U32 even = BitCast<U32>(values[0]) + dither[0], odd = BitCast<U32>(values[1]) + dither[1];
    StoreVec(ShiftRight<16>(even) | (odd & U32(0xffff0000)), to);
  }
};

}  // namespace opsnn::cpu::OPSNN_ISA
