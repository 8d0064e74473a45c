// The instructions that load, store and round, and the loop around a program.
#include <hwy/highway.h>

#include "backend/cpu/convert.h"
#include "backend/cpu/programs/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/programs_instruction.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <DType kDType>
HWY_INLINE void StoreVector(F32 x, std::byte* to) {
  if constexpr (kDType == kBool) {
    const I32 flags = BitCast<I32>(Select(x == F32(0), F32(0), BitCast<F32>(I32(1))));
    hn::StoreU(hn::DemoteTo(Bytes(), flags.raw), Bytes(), reinterpret_cast<uint8_t*>(to));
  } else {
    StoreInOrder<kDType>(x, to);
  }
}

#if HWY_TARGET == HWY_AVX2
// Rounding a block to bfloat16 is most of a light program's work. One test finds that it holds no
// NaN, and the sign instruction leaves out the half unit on a tie above an even number.
HWY_INLINE __m256 Unordered(F32 x, F32 y, auto... rest) {
  const __m256 either = _mm256_cmp_ps(x.raw.raw, y.raw.raw, _CMP_UNORD_Q);
  if constexpr (sizeof...(rest) > 0) return _mm256_or_ps(either, Unordered(rest...));
  return either;
}

HWY_INLINE void RoundUpperHalves(auto&... x) {
  if (HWY_UNLIKELY(_mm256_movemask_ps(Unordered(x...)) != 0)) {
    ((x = Select(IsNan(x), BitCast<F32>(U32(0x7fc00000)), x)), ...);
  }
  ((x = BitCast<F32>(BitCast<U32>(x) +
                     U32(U32::Raw{_mm256_sign_epi32(U32(0x8000).raw.raw,
                                                    (BitCast<U32>(x) & U32(0x17fff)).raw.raw)}))),
   ...);
}

HWY_INLINE void StoreUpperHalves(F32 x, F32 next, std::byte* to) {
  using Halves = Vec<uint16_t>;
  StoreVec(Halves(hn::ConcatOdd(Halves::Tag(), BitCast<Halves>(next).raw, BitCast<Halves>(x).raw)),
           to);
}
#else
HWY_INLINE void StoreUpperHalves(F32 x, F32 /*next*/, std::byte* to) {
  StoreHalves(ShiftRight<16>(BitCast<U32>(x)), to);
}

HWY_INLINE void RoundUpperHalves(auto&... x) { ((x = BitCast<F32>(RoundToBfloat16(x))), ...); }
#endif

template <DType kDType>
struct Load {
  static constexpr int kPlaces = 1;
  static HWY_INLINE void Run(const Instruction& /*instruction*/, const Place* places, int64_t block,
                             auto&... x) {
    Cursor<kDType> from(places[0], block);
    ((x = from.Read()), ...);
  }
};

template <DType kDType>
struct Widen {
  static constexpr int kPlaces = 2;
  static HWY_INLINE void Run(const Instruction& /*instruction*/, const Place* places, int64_t block,
                             auto... x) {
    Cursor<kDType> from(places[0], block);
    Cursor<kFloat32> to(places[1], block);
    ((x = from.Read(), StoreVec(x, to.Next())), ...);
  }
};

template <DType kDType>
struct Store {
  static constexpr int kPlaces = 1;
  static HWY_INLINE void Run(const Instruction& /*instruction*/, const Place* places, int64_t block,
                             auto... x) {
    if constexpr (kDType == kBfloat16) RoundUpperHalves(x...);
    WriteRounded(places[0], block, x...);
  }

  static HWY_INLINE void WriteRounded(const Place& place, int64_t block, auto... x) {
    if constexpr (kCanStream && kDType != kBool) {
      if (HWY_UNLIKELY(place.streaming)) return Write<true>({place, block}, x...);
    }
    Write<false>({place, block}, x...);
  }

  // Two vectors of bfloat16 share their shuffles, where they are neighbours in a strip.
  static constexpr bool kInPairs = kDType == kBfloat16 && HWY_TARGET == HWY_AVX2;

  template <bool kStreams>
  static HWY_INLINE void Write(Cursor<kDType> to, F32 x, F32 y, auto... rest) {
    std::byte *const first = to.Next(), *const second = to.Next();
    WriteAt<kStreams>(first, x, y);
    if constexpr (!kInPairs) WriteAt<kStreams>(second, y, y);
    if constexpr (sizeof...(rest) > 0) Write<kStreams>(to, rest...);
  }

  template <bool kStreams>
  static HWY_INLINE void WriteAt(std::byte* to, F32 x, [[maybe_unused]] F32 next) {
    Outgoing<(kInPairs ? 2 : 1) * F32::kLanes * SizeOf(kDType)> outgoing;
    std::byte* const place = kStreams ? outgoing.bytes() : to;
    if constexpr (kDType == kBfloat16) {
      StoreUpperHalves(x, next, place);
    } else {
      StoreVector<kDType>(x, place);
    }
    if constexpr (kStreams) outgoing.StreamTo(to);
  }
};

// With kStores, it also stores to a place of that dtype, for little more.
template <DType kDType, bool kStores>
struct Round {
  static constexpr int kPlaces = kStores ? 1 : 0;
  static HWY_INLINE void Run(const Instruction& /*instruction*/, const Place* places, int64_t block,
                             auto&... x) {
    if constexpr (kDType == kBfloat16) RoundUpperHalves(x...);
    if constexpr (kStores) Store<kDType>::WriteRounded(places[0], block, x...);
    ((x = AsStored(x)), ...);
  }

  static HWY_INLINE F32 AsStored(F32 x) {
    if constexpr (kDType == kBool) return Select(x == F32(0), F32(0), F32(1));
    if constexpr (kDType == kBfloat16) return BitCast<F32>(BitCast<U32>(x) & U32(0xffff0000));
    std::byte stored[sizeof x];
    StoreVector<kDType>(x, stored);
    return LoadVector<kDType>(stored);
  }
};

struct RoundToInteger {
  static constexpr int kPlaces = 0;
  static HWY_INLINE void Run(const Instruction& instruction, const Place* /*places*/,
                             int64_t /*block*/, auto&... x) {
    std::byte floats[kBlockElements * sizeof(float)], integers[kBlockElements * sizeof(int64_t)];
    const Place place{floats, kStripElements * sizeof(float)};
    Cursor<kFloat32> to(place, 0), from(place, 0);
    (StoreVec(x, to.Next()), ...);
    Convert(kLoops, {floats, kFloat32}, {integers, instruction.dtype}, kBlockElements);
    Convert(kLoops, {integers, instruction.dtype}, {floats, kFloat32}, kBlockElements);
    ((x = from.Read()), ...);
  }
};

HWY_INLINE void Prefetch(const Place& place, int64_t block) {
  const std::byte* ahead = place.data + block * place.block_step;
#pragma GCC unroll 8
  for (int at = 0; at < kBlockElements * SizeOf(kFloat32); at += kCacheLine) {
    if (at > 0 && at >= place.block_step) break;
    __builtin_prefetch(ahead + at);
  }
}

template <DType kDType>
[[gnu::flatten]] void SweepFrom(const Sweep& given) {
  const Sweep sweep = given;
  const std::span<Place> prefetched = sweep.places.last(sweep.prefetched);
  const F32 none(0);
  for (int64_t passes = sweep.passes;;) {
    for (int64_t block = 0; block < sweep.blocks; ++block) {
      for (const Place& place : prefetched) Prefetch(place, block);
      Execute<Load<kDType>, false>(sweep.instructions, sweep.places.data(), block, none, none, none,
                                   none, none, none, none, none);
    }
    if (--passes == 0) return;
    for (Place& place : sweep.places) place.data += place.pass_step;
  }
}

template <DType kDType>
DTypeInstructions InstructionsOf() {
  return {.sweep = &SweepFrom<kDType>,
          .load = CodeOf<Load<kDType>>(),
          .widen = CodeOf<Widen<kDType>>(),
          .store = CodeOf<Store<kDType>>(),
          .last_store = CodeOf<Store<kDType>, true>(),
          .round = CodeOf<Round<kDType, false>>(),
          .store_and_round = CodeOf<Round<kDType, true>>()};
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
