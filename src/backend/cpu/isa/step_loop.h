// The loop around an optimizer's formula, for one Codec per operand. Include inside the target
// region only.
#pragma once

#include "backend/cpu/isa/codecs.h"
#include "engine/formula.h"
#include "math/functions.h"

namespace opsnn::cpu::OPSNN_ISA {

// A sum of squares in float64, where those of float32 neither overflow nor vanish.
class SquareSum {
 public:
  HWY_INLINE SquareSum() : sum_(0) {}

  HWY_INLINE void Add(F64 x) { sum_ = MulAdd(x, x, sum_); }
  HWY_INLINE void Add(F32 x) {
    const Widened wide(x);
    for (const F64 part : wide.parts) Add(part);
  }
  HWY_INLINE double Total() const { return hn::GetLane(hn::SumOfLanes(F64::Tag(), sum_.raw)); }

 private:
  F64 sum_;
};

// A rule, called with any number of states.
template <class Rule, Codec kFirst, Codec kSecond, Codec kThird>
struct StepFormula {
  static constexpr size_t kStates = kStreamsOf<Rule>.size() - StepRule::kFirstState;

  // The factor has seen to the first two. State that has no codec has its condition off.
  static constexpr ParamMask kOff = [] {
    ParamMask off = BitOf(IndexOf(Rule::kParams, "gradScaleOptional")) |
                    BitOf(IndexOf(Rule::kParams, "maximize"));
    const Codec codecs[] = {kFirst, kSecond, kThird};
    for (size_t k = 0; k < kStates; ++k) {
      if (codecs[k] != Codec::kUnused) continue;
      off |= BitOf(Rule::kParams[StepRule::kFirstState + k].used_if.index);
    }
    return off;
  }();

  template <class V>
  static HWY_INLINE void Apply(const Context<Rule, V>& context, V& p, V g, V& x, V& y, V& z) {
    if constexpr (kStates == 1) Rule::Apply(context, p, g, x);
    if constexpr (kStates == 2) Rule::Apply(context, p, g, x, y);
    if constexpr (kStates == 3) Rule::Apply(context, p, g, x, y, z);
  }
};

template <class Rule, Passes kPass, Codec kWeight, Codec kGradient, Codec kFirst, Codec kSecond,
          Codec kThird>
class StepLoopOf {
 public:
  [[gnu::flatten]] static void Run(const StepArguments& arguments) {
    // Local copies, which the compiler knows that no store can change.
    const StepArguments a = arguments;
    const auto context = MakeContext<Rule, V>(a.coefficients, a.on & ~Formula::kOff);
    const V factor(static_cast<Lane>(a.factor));
    HeldBlock held[kMaxStates];

    for (int64_t start = 0; start < a.count; start += kStateBlock) {
      const Coder<kWeight, V> weights(a.operands[0], start, held[0]);
      const Coder<kPass == Passes::kWeights ? Codec::kUnused : kGradient, V> gradients(
          a.operands[1], start, held[0]);
      const Coder<kFirst, V> first(a.operands[2], start, held[0]);
      const Coder<kSecond, V> second(a.operands[3], start, held[1]);
      const Coder<kThird, V> third(a.operands[4], start, held[2]);
      Noise noise(a.noise, start);
      SquareSum weight_squares, update_squares;

      for (int run = 0; run < kStateBlock; run += kPrefetchStep) {
        if (a.prefetch) Prefetch(run, weights, gradients, first, second, third);
#pragma GCC unroll 2
        for (int lane = 0; lane < kPrefetchStep; lane += V::kLanes) {
          const int i = run + lane;
          V p = weights.Load(i), x = first.Load(i), y = second.Load(i), z = third.Load(i);
          if constexpr (kPass == Passes::kWeights) {
            p = NegMulAdd(Rate(context.lr, factor), Rule::Direction(context, p, x, y), p);
          } else {
            Formula::Apply(context, p, gradients.Load(i) * factor, x, y, z);
          }
          if constexpr (kPass == Passes::kMoments) {
            const V place = hn::Iota(typename V::Tag(), 0);
            const V left(static_cast<Lane>(a.count - start - i));
            const V update = Select(place < left, Rule::Direction(context, p, x, y), V(0));
            weight_squares.Add(p);
            update_squares.Add(update);
          }
          const U32 bits = noise.Next(lane);
          if constexpr (kPass != Passes::kWeights) {
            first.Store(i, x, bits);
            second.Store(i, y, bits);
            third.Store(i, z, bits);
          }
          if constexpr (kPass != Passes::kMoments) weights.Store(i, p, bits);
        }
      }

      if constexpr (kPass != Passes::kWeights) first.Finish(), second.Finish(), third.Finish();
      if constexpr (kPass == Passes::kMoments) {
        a.squares[0] += weight_squares.Total();
        a.squares[1] += update_squares.Total();
      }
    }
  }

 private:
  using Lane = std::conditional_t<kWeight == Codec::kFloat64, double, float>;
  using V = Vec<Lane>;
  using Formula = StepFormula<Rule, kFirst, kSecond, kThird>;

  // An update that has decayed to almost nothing has a ratio of norms beyond the lanes' range.
  static HWY_INLINE V Rate(V lr, V ratio) {
    const V largest(std::numeric_limits<Lane>::max());
    return AtMost(lr * AtMost(ratio, largest), largest);
  }

  template <class... Coders>
  static HWY_INLINE void Prefetch(int i, const Coders&... coders) {
    (coders.Prefetch(i), ...);
  }
};

}  // namespace opsnn::cpu::OPSNN_ISA
