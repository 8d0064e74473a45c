// The loops of the step engine. Every rule has them for float32 and float64, which other codecs
// reach a block at a time. The usual rules also have loops with the usual codecs built in.
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "backend/cpu/steps/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/paired_step_loop.h"
#include "ops/optim/step.h"
#include "ops/optim/step_rules.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

struct Row {
  uint64_t key;
  Passes pass;
  Codec codecs[kStepOperands];
  StepLoop loop;
};

constexpr Codec kNone = Codec::kUnused;

template <class Rule, Codec kWeight, Codec kGradient, Codec kFirst, Codec kSecond,
          Codec kThird = kNone, Passes kPass = Passes::kBoth>
constexpr Row Fused() {
  return {kFormulaKey<Rule>,
          kPass,
          {kWeight, kGradient, kFirst, kSecond, kThird},
          &StepLoopOf<Rule, kPass, kWeight, kGradient, kFirst, kSecond, kThird>::Run};
}

// One codec throughout. kUsed has a bit for each state in use.
template <class Rule, Codec kCodec, int kUsed, Passes kPass = Passes::kBoth>
constexpr Row Uniform() {
  return Fused < Rule, kCodec, kCodec, (kUsed & 1) != 0 ? kCodec : kNone,
         (kUsed & 2) != 0 ? kCodec : kNone, (kUsed & 4) != 0 ? kCodec : kNone, kPass > ();
}

using namespace ops;

template <Codec kCodec>
constexpr Row kUniform[] = {
    Uniform<AdamStep, kCodec, 0b011>(),
    Uniform<AdamStep, kCodec, 0b111>(),
    Uniform<RMSpropStep, kCodec, 0b001>(),
    Uniform<RMSpropStep, kCodec, 0b011>(),
    Uniform<RMSpropStep, kCodec, 0b101>(),
    Uniform<RMSpropStep, kCodec, 0b111>(),
    Uniform<AdadeltaStep, kCodec, 0b11>(),
    Uniform<SgdStep, kCodec, 0b0>(),
    Uniform<SgdStep, kCodec, 0b1>(),
    Uniform<AdagradStep, kCodec, 0b1>(),
    Uniform<AdamaxStep, kCodec, 0b11>(),
    Uniform<NAdamRule, kCodec, 0b11>(),
    Uniform<RAdamRule, kCodec, 0b11>(),
    Uniform<AsgdRule, kCodec, 0b1>(),
    Uniform<RpropRule, kCodec, 0b11>(),
    Uniform<LionRule, kCodec, 0b1>(),
    Uniform<LambRule, kCodec, 0b11, Passes::kMoments>(),
    Uniform<LambRule, kCodec, 0b11, Passes::kWeights>(),
};

constexpr Codec kWide = Codec::kFloat32, kNearest = Codec::kBfloat16,
                kRandom = Codec::kStochasticBfloat16;

// AVX-512 shuffles a vector into order with one instruction, and has no need of pairs.
template <class Rule, Codec kWeight, Codec kFirst = kNone, Codec kSecond = kNone>
constexpr Row AllBfloat16() {
  if constexpr (HWY_TARGET == HWY_AVX2) {
    return {kFormulaKey<Rule>,
            Passes::kBoth,
            {kWeight, kNearest, kFirst, kSecond, kNone},
            &PairedStepLoopOf<Rule, kWeight, kFirst, kSecond>::Run};
  } else {
    return Fused<Rule, kWeight, kNearest, kFirst, kSecond>();
  }
}

constexpr Row kUsual[] = {
    Uniform<AdamStep, kNearest, 0b11>(),
    Fused<AdamStep, Codec::kMasterBfloat16, kNearest, kWide, kWide>(),
    AllBfloat16<AdamStep, Codec::kKahanBfloat16, kRandom, kRandom>(),
    AllBfloat16<AdamStep, kRandom, kRandom, kRandom>(),
    Fused<AdamStep, Codec::kStochasticFloat16, Codec::kFloat16, kWide, kWide>(),
    Fused<AdamStep, kWide, kWide, Codec::kSigned8, Codec::kUnsigned8>(),
    Fused<AdamStep, kRandom, kNearest, Codec::kSigned8, Codec::kUnsigned8>(),
    AllBfloat16<SgdStep, kRandom>(),
    AllBfloat16<SgdStep, kRandom, kRandom>(),
    AllBfloat16<RMSpropStep, kRandom, kRandom>(),
    AllBfloat16<AdadeltaStep, kRandom, kRandom, kRandom>(),
    AllBfloat16<AdagradStep, kRandom, kRandom>(),
    AllBfloat16<AdamaxStep, kRandom, kRandom, kRandom>(),
    AllBfloat16<LionRule, kRandom, kRandom>(),
};

template <size_t kCount>
StepLoop FindIn(const Row (&rows)[kCount], uint64_t key, Passes pass, const Codec* codecs) {
  for (const Row& row : rows) {
    if (row.key != key || row.pass != pass) continue;
    if (__builtin_memcmp(row.codecs, codecs, sizeof row.codecs) == 0) return row.loop;
  }
  return nullptr;
}

StepLoop Find(uint64_t key, Passes pass, const Codec* codecs) {
  if (codecs[0] == Codec::kFloat64) return FindIn(kUniform<Codec::kFloat64>, key, pass, codecs);
  const StepLoop fused = FindIn(kUsual, key, pass, codecs);
  return fused != nullptr ? fused : FindIn(kUniform<kWide>, key, pass, codecs);
}

template <Codec kCodec>
[[gnu::flatten]] void DecodeAs(StepOperand from, float* to, bool prefetch) {
  HeldBlock held;
  const Coder<kCodec> coder(from, 0, held);
  for (int i = 0; prefetch && i < kStateBlock; i += kPrefetchStep) coder.Prefetch(i);
  for (int i = 0; i < kStateBlock; i += F32::kLanes) {
    hn::StoreU(coder.Load(i).raw, F32::Tag(), to + i);
  }
}

template <Codec kCodec>
[[gnu::flatten]] void EncodeAs(const float* from, StepOperand to, NoiseSource source) {
  HeldBlock held;
  const Coder<kCodec> coder(to, 0, held);
  Noise noise(source, 0);
  for (int i = 0; i < kStateBlock; i += F32::kLanes) {
    coder.Store(i, hn::LoadU(F32::Tag(), from + i), noise.Next(i));
  }
  coder.Finish();
}

template <class Codecs = std::make_index_sequence<static_cast<size_t>(Codec::kFloat64)>>
struct Blocks;

template <size_t... kCodec>
struct Blocks<std::index_sequence<kCodec...>> {
  static void Decode(Codec codec, StepOperand from, float* to, bool prefetch) {
    static constexpr decltype(&DecodeAs<kWide>) kEach[] = {DecodeAs<static_cast<Codec>(kCodec)>...};
    kEach[static_cast<int>(codec)](from, to, prefetch);
  }
  static void Encode(Codec codec, const float* from, StepOperand to, NoiseSource noise) {
    static constexpr decltype(&EncodeAs<kWide>) kEach[] = {EncodeAs<static_cast<Codec>(kCodec)>...};
    kEach[static_cast<int>(codec)](from, to, noise);
  }
};

template <class T, int kRuns>
std::array<double, kRuns> SumsOfSquares(std::byte* data, int64_t pitch, int64_t count,
                                        bool prefetch) {
  using V = Vec<double>;
  constexpr int kSums = 4;
  static_assert(kLoopStep == kPrefetchStep && kLoopStep % (kSums * V::kLanes) == 0);
  V sums[kRuns][kSums];
  for (auto& of_run : sums) {
    for (V& sum : of_run) sum = V(0);
  }
  for (int64_t start = 0; start < count; start += kLoopStep) {
#pragma GCC unroll 4
    for (int run = 0; run < kRuns; ++run) {
      const Elements<sizeof(T)> at(data + run * pitch, start);
      if (prefetch) at.Prefetch(0);
#pragma GCC unroll 32
      for (int i = 0; i < kLoopStep; i += V::kLanes) {
        const auto lanes = hn::LoadU(hn::Rebind<T, V::Tag>(), reinterpret_cast<const T*>(at[i]));
        V& sum = sums[run][i / V::kLanes % kSums];
        if constexpr (std::is_same_v<T, double>) {
          sum = MulAdd(V(lanes), V(lanes), sum);
        } else {
          const V wide = hn::PromoteTo(V::Tag(), lanes);
          sum = MulAdd(wide, wide, sum);
        }
      }
    }
  }
  std::array<double, kRuns> totals;
  for (int run = 0; run < kRuns; ++run) {
    const auto& [a, b, c, d] = sums[run];
    totals[run] = hn::GetLane(hn::SumOfLanes(V::Tag(), ((a + b) + (c + d)).raw));
  }
  return totals;
}

double SumOfSquares(DType dtype, std::byte* data, int64_t count, bool prefetch) {
  return dtype == kFloat32 ? SumsOfSquares<float, 1>(data, 0, count, prefetch)[0]
                           : SumsOfSquares<double, 1>(data, 0, count, prefetch)[0];
}

std::array<double, kNormStreams> SumsOfStreams(std::byte* data, int64_t pitch, int64_t count) {
  return SumsOfSquares<float, kNormStreams>(data, pitch, count, false);
}

}  // namespace

constinit const StepLoops kStepLoops = {&Find, &Blocks<>::Decode, &Blocks<>::Encode, &SumOfSquares,
                                        &SumsOfStreams};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
