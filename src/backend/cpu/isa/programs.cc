// The instructions that load, store and round, and the loop around a program.
#include <hwy/highway.h>

#include "backend/cpu/convert.h"
#include "backend/cpu/programs/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/bfloat16_pairs.h"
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

// Two neighbouring vectors of bfloat16 share their shuffles, where a strip has that many.
template <DType kDType>
inline constexpr int kVectorsPerStore = kDType == kBfloat16 && HWY_TARGET == HWY_AVX2 ? 2 : 1;

template <DType kDType>
HWY_INLINE void StoreVectors(F32 x, [[maybe_unused]] F32 next, std::byte* to) {
  if constexpr (kDType == kBool) {
    const I32 flags = BitCast<I32>(Select(x == F32(0), F32(0), BitCast<F32>(I32(1))));
    hn::StoreU(hn::DemoteTo(Bytes(), flags.raw), Bytes(), reinterpret_cast<uint8_t*>(to));
  } else if constexpr (kVectorsPerStore<kDType> == 2) {
    StoreTwoAsBfloat16(x, next, to);
  } else {
    StoreInOrder<kDType>(x, to);
  }
}

template <DType kDType>
struct Load {
  static HWY_INLINE void Run(const Instruction& instruction, const Place* places, int64_t block,
                             auto&... x) {
    Cursor<kDType> from(places[instruction.from[0]], block);
    ((x = LoadVector<kDType>(from.Next())), ...);
  }
};

template <DType kDType>
struct Widen {
  static HWY_INLINE void Run(const Instruction& instruction, const Place* places, int64_t block,
                             auto... x) {
    Load<kDType>::Run(instruction, places, block, x...);
    Cursor<kFloat32> to(places[instruction.to[0]], block);
    (StoreVec(x, to.Next()), ...);
  }
};

template <DType kDType>
struct Store {
  static HWY_INLINE void Run(const Instruction& instruction, const Place* places, int64_t block,
                             auto... x) {
    const Place& place = places[instruction.to[0]];
    if constexpr (kCanStream && kDType != kBool) {
      if (HWY_UNLIKELY(place.streaming)) return Write<true>({place, block}, x...);
    }
    Write<false>({place, block}, x...);
  }

  template <bool kStreams>
  static HWY_INLINE void Write(Cursor<kDType> to, F32 x, F32 y, auto... rest) {
    std::byte *const first = to.Next(), *const second = to.Next();
    WriteAt<kStreams>(first, x, y);
    if constexpr (kVectorsPerStore<kDType> == 1) WriteAt<kStreams>(second, y, y);
    if constexpr (sizeof...(rest) > 0) Write<kStreams>(to, rest...);
  }

  template <bool kStreams>
  static HWY_INLINE void WriteAt(std::byte* to, F32 x, F32 next) {
    if constexpr (kStreams) {
      Outgoing<kVectorsPerStore<kDType> * F32::kLanes * SizeOf(kDType)> outgoing;
      StoreVectors<kDType>(x, next, outgoing.bytes());
      outgoing.StreamTo(to);
    } else {
      StoreVectors<kDType>(x, next, to);
    }
  }
};

template <DType kDType>
struct Round {
  static HWY_INLINE void Run(const Instruction& /*instruction*/, const Place* /*places*/,
                             int64_t /*block*/, auto&... x) {
    ((x = Of(x)), ...);
  }

  static HWY_INLINE F32 Of(F32 x) {
    if constexpr (kDType == kBool) return Select(x == F32(0), F32(0), F32(1));
    if constexpr (kDType == kBfloat16) return BitCast<F32>(RoundToBfloat16(x) & U32(0xffff0000));
    std::byte stored[sizeof x];
    StoreVectors<kDType>(x, x, stored);
    return LoadVector<kDType>(stored);
  }
};

struct RoundToInteger {
  static HWY_INLINE void Run(const Instruction& instruction, const Place* /*places*/,
                             int64_t /*block*/, auto&... x) {
    std::byte floats[kBlockElements * sizeof(float)], integers[kBlockElements * sizeof(int64_t)];
    const Place place{floats, kStripElements * sizeof(float)};
    Cursor<kFloat32> to(place, 0), from(place, 0);
    (StoreVec(x, to.Next()), ...);
    Convert(kLoops, {floats, kFloat32}, {integers, instruction.dtype}, kBlockElements);
    Convert(kLoops, {integers, instruction.dtype}, {floats, kFloat32}, kBlockElements);
    ((x = LoadVec<float>(from.Next())), ...);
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
[[gnu::flatten]] void SweepFrom(const Sweep& given) {
  const Sweep sweep = given;
  const F32 none(0);
  for (int64_t passes = sweep.passes;;) {
    for (int64_t block = 0; block < sweep.blocks; ++block) {
      Prefetch(sweep.places, sweep.prefetched, block);
      Execute<Load<kDType>, false>(sweep.instructions, sweep.places, block, none, none, none, none,
                                   none, none, none, none);
    }
    if (--passes == 0) return;
    for (const int t : ParamsIn((1U << sweep.tensors) - 1)) sweep.places[t].data += sweep.pitches[t];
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
