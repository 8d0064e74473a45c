// The instructions that load, store and round, and the loop around a program.
#include <hwy/highway.h>

#include "backend/cpu/convert.h"
#include "backend/cpu/programs/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/programs_instruction.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

using I32 = Vec<int32_t>;
using Bytes = hn::Rebind<uint8_t, I32::Tag>;

template <DType kDType>
HWY_INLINE F32 LoadVector(const std::byte* from) {
  if constexpr (kDType == kBool) {
    const I32 flags =
        hn::PromoteTo(I32::Tag(), hn::LoadU(Bytes(), reinterpret_cast<const uint8_t*>(from)));
    return BitCast<F32>(Select(flags == I32(0), I32(0), BitCast<I32>(F32(1))));
  } else {
    return LoadInOrder<kDType>(from);
  }
}

template <DType kDType>
HWY_INLINE void StoreStrip(const F32* x, std::byte* to) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (kDType == kBfloat16) {
    using Halves = Vec<uint16_t>;
    const Halves low = BitCast<Halves>(RoundToBfloat16(x[0]));
    const Halves high = BitCast<Halves>(RoundToBfloat16(x[1]));
    return StoreVec(Halves(hn::ConcatOdd(Halves::Tag(), high.raw, low.raw)), to);
  }
#endif
#pragma GCC unroll 8
  for (int k = 0; k < kStripVectors; ++k, to += F32::kLanes * SizeOf(kDType)) {
    if constexpr (kDType == kBool) {
      const I32 flags = BitCast<I32>(Select(x[k] == F32(0), F32(0), BitCast<F32>(I32(1))));
      hn::StoreU(hn::DemoteTo(Bytes(), flags.raw), Bytes(), reinterpret_cast<uint8_t*>(to));
    } else {
      StoreInOrder<kDType>(x[k], to);
    }
  }
}

template <DType kDType>
struct Load {
  static HWY_INLINE void Run(const Instruction& instruction, const Place* places, int64_t block,
                             Accumulator& x) {
    const BlockOf<kDType> from(places[instruction.from[0]], block);
#pragma GCC unroll 8
    for (int k = 0; k < kAccumulators; ++k) x[k] = LoadVector<kDType>(from[k]);
  }
};

template <DType kDType>
struct Widen {
  static HWY_INLINE void Run(const Instruction& instruction, const Place* places, int64_t block,
                             Accumulator& /*x*/) {
    const BlockOf<kDType> from(places[instruction.from[0]], block);
    const BlockOf<kFloat32> to(places[instruction.to[0]], block);
#pragma GCC unroll 8
    for (int k = 0; k < kAccumulators; ++k) StoreVec(LoadVector<kDType>(from[k]), to[k]);
  }
};

template <DType kDType>
struct Store {
  static HWY_INLINE void Run(const Instruction& instruction, const Place* places, int64_t block,
                             Accumulator& x) {
    const Place& place = places[instruction.to[0]];
    const BlockOf<kDType> to(place, block);
    if constexpr (kCanStream && kDType != kBool) {
      if (HWY_UNLIKELY(place.streaming)) return Stream(x, to[0]);
    }
#pragma GCC unroll 8
    for (int k = 0; k < kAccumulators; k += kStripVectors) StoreStrip<kDType>(x + k, to[k]);
  }

  // The strips lie end to end.
  static HWY_INLINE void Stream(const Accumulator& x, std::byte* to) {
    constexpr int kStripBytes = kStripElements * SizeOf(kDType);
    constexpr int kPieceBytes = HWY_MIN(kStripBytes, F32::kLanes * SizeOf(kDType) * kPieceVectors);
#pragma GCC unroll 8
    for (int k = 0; k < kAccumulators; k += kPieceVectors, to += kPieceBytes) {
      Outgoing<kPieceBytes> outgoing;
      if constexpr (kPieceVectors == kStripVectors) {
        StoreStrip<kDType>(x + k, outgoing.bytes());
      } else {
        StoreInOrder<kDType>(x[k], outgoing.bytes());
      }
      outgoing.StreamTo(to);
    }
  }

  static constexpr int kPieceVectors = kDType == kBfloat16 ? kStripVectors : 1;
};

template <DType kDType>
struct Round {
  static HWY_INLINE void Run(const Instruction& /*instruction*/, const Place* /*places*/,
                             int64_t /*block*/, Accumulator& x) {
#pragma GCC unroll 8
    for (F32& each : x) {
      if constexpr (kDType == kBool) {
        each = Select(each == F32(0), F32(0), F32(1));
      } else if constexpr (kDType == kBfloat16) {
        each = BitCast<F32>(RoundToBfloat16(each) & U32(0xffff0000));
      } else {
        std::byte narrow[sizeof(F32)];
        StoreInOrder<kDType>(each, narrow);
        each = LoadInOrder<kDType>(narrow);
      }
    }
  }
};

struct RoundToInteger {
  static HWY_INLINE void Run(const Instruction& instruction, const Place* /*places*/,
                             int64_t /*block*/, Accumulator& x) {
    std::byte floats[sizeof x], integers[kBlockElements * sizeof(int64_t)];
    for (int k = 0; k < kAccumulators; ++k) StoreVec(x[k], floats + k * sizeof(F32));
    Convert(kLoops, {floats, kFloat32}, {integers, instruction.dtype}, kBlockElements);
    Convert(kLoops, {integers, instruction.dtype}, {floats, kFloat32}, kBlockElements);
    for (int k = 0; k < kAccumulators; ++k) x[k] = LoadVec<float>(floats + k * sizeof(F32));
  }
};

// Hardware prefetchers stop at page boundaries and lose track of many streams.
HWY_INLINE void Prefetch(const Place* places, uint32_t tensors, int64_t block) {
  constexpr int64_t kAhead = 2048;
  for (const int tensor : ParamsIn(tensors)) {
    const Place& place = places[tensor];
    const std::byte* ahead = place.data + block * place.block_step + kAhead;
    for (int64_t at = 0; at < place.block_step; at += kCacheLine) __builtin_prefetch(ahead + at);
  }
}

template <DType kDType>
void SweepFrom(const Sweep& given) {
  const Sweep sweep = given;
  for (int64_t pass = 0; pass < sweep.passes; ++pass) {
    for (int64_t block = 0; block < sweep.blocks; ++block) {
      Prefetch(sweep.places, sweep.prefetched, block);
      Accumulator x;
      Load<kDType>::Run(*sweep.instructions, sweep.places, block, x);
      RunNext(sweep.instructions, sweep.places, block, x);
    }
    for (int t = 0; t < sweep.tensors; ++t) sweep.places[t].data += sweep.pitches[t];
  }
}

template <DType kDType>
DTypeInstructions InstructionsOf() {
  return {&SweepFrom<kDType>,      CodeOf<Load<kDType>>(),        CodeOf<Widen<kDType>>(),
          CodeOf<Store<kDType>>(), CodeOf<Store<kDType>, true>(), CodeOf<Round<kDType>>()};
}

DTypeInstructions InstructionsFor(DType dtype) {
  if (dtype == kFloat32) return InstructionsOf<kFloat32>();
  if (dtype == kFloat16) return InstructionsOf<kFloat16>();
  if (dtype == kBfloat16) return InstructionsOf<kBfloat16>();
  if (dtype == kBool) return InstructionsOf<kBool>();
  return {.round = CodeOf<RoundToInteger>()};
}

}  // namespace

constinit const ProgramLoops kProgramLoops = {kStripElements, kBlockElements, &InstructionsFor};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
