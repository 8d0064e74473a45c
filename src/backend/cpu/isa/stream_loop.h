// The loop around every streaming formula. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {

inline constexpr int kCacheLine = 64;

// Hardware prefetchers stop at page boundaries and lose track of many streams.
inline constexpr int kPrefetchBytes = 1024;

template <class Op, DType kDType, class Slots = std::make_index_sequence<kStreamsOf<Op>.size()>>
class StreamLoop;

template <class Op, DType kDType, size_t... kSlot>
class StreamLoop<Op, kDType, std::index_sequence<kSlot...>> {
 public:
  [[gnu::flatten]] static void Run(const LoopArguments& arguments) {
    // Local copies, which the compiler knows that no store can change.
    const auto context = MakeContext<Op, V>(arguments.coefficients, arguments.on);
    std::byte* const data[] = {arguments.data[kSlot]...};
    const int64_t bytes = arguments.count * SizeOf(kDType);
    const bool prefetch = arguments.prefetch;

    for (int64_t line = 0; line < bytes; line += kCacheLine) {
      if (prefetch) (Prefetch<kSlot>(context.on, data[kSlot], line + kPrefetchBytes), ...);
      for (int64_t at = line; at < line + kCacheLine; at += kStepBytes) {
        V x[sizeof...(kSlot)][Memory::kVectors];
        (Load<kSlot>(context.on, data[kSlot], at, x[kSlot]), ...);
        Op::Apply(context, x[kSlot][0]...);
        if constexpr (Memory::kVectors == 2) Op::Apply(context, x[kSlot][1]...);
        (Store<kSlot>(context.on, data[kSlot], at, x[kSlot]), ...);
      }
    }
  }

 private:
  using Memory = Storage<kDType>;
  using V = typename Memory::V;
  static constexpr int kStepBytes = V::kLanes * Memory::kVectors * SizeOf(kDType);
  static_assert(kCacheLine % kStepBytes == 0 && kLoopStep * SizeOf(kDType) % kCacheLine == 0);

  template <size_t k>
  static HWY_INLINE void Prefetch(ParamMask on, const std::byte* data, int64_t at) {
    constexpr Param kParam = kStreamsOf<Op>[k];
    if (Holds(kParam.used_if, on)) __builtin_prefetch(data + at);
  }

  template <size_t k>
  static HWY_INLINE void Load(ParamMask on, const std::byte* data, int64_t at, V* x) {
    constexpr Param kParam = kStreamsOf<Op>[k];
    if (kParam.reads && Holds(kParam.used_if, on)) return Memory::Load(data + at, x);
    for (int i = 0; i < Memory::kVectors; ++i) x[i] = V(0);
  }

  template <size_t k>
  static HWY_INLINE void Store(ParamMask on, std::byte* data, int64_t at, const V* x) {
    constexpr Param kParam = kStreamsOf<Op>[k];
    if (kParam.writes && Holds(kParam.used_if, on) && Holds(kParam.written_if, on)) {
      Memory::Store(x, data + at);
    }
  }
};

}  // namespace opsnn::cpu::OPSNN_ISA
