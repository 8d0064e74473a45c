// The loop around every streaming formula. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/shared_loop.h"
#include "engine/formula.h"

namespace opsnn::cpu::OPSNN_ISA {

template <class Op, DType kDType, class Slots = std::make_index_sequence<kStreamsOf<Op>.size()>>
class StreamLoop;

template <class Op, DType kDType, size_t... kSlot>
class StreamLoop<Op, kDType, std::index_sequence<kSlot...>> {
 public:
  // Tests for options, in a loop this short, cost the 16-bit dtypes a third of their speed. The
  // usual call has none on, and gets a copy of the loop in which the compiler knows that.
  [[gnu::flatten]] static void Run(const LoopArguments& arguments) {
    if constexpr (kOptions != 0 && kDType != kFloat64) {
      if ((arguments.on & kOptions) == 0) return RunWith(arguments, arguments.on & ~kOptions);
    }
    RunWith(arguments, arguments.on);
  }

 private:
  using Memory = Storage<kDType>;
  using V = typename Memory::V;
  static constexpr int kStepBytes = V::kLanes * Memory::kVectors * SizeOf(kDType);
  static_assert(kCacheLine % kStepBytes == 0);

  static constexpr size_t kLast = sizeof...(kSlot) - 1;

  // Hardware prefetchers stop at page boundaries and lose track of many streams. What is fetched
  // ahead must fit well inside L1.
  static constexpr int kPrefetchBytes = kLast < 8 ? 2048 : 1024;

  static constexpr bool kHasAlarm = ParamSorts(Op::kParams).alarms != 0;

  static constexpr ParamMask kOptions = [] {
    ParamMask options = 0;
    for (size_t p = 0; p < Op::kParams.size(); ++p) {
      if (Op::kParams[p].optional || Op::kParams[p].kind == Param::Kind::kBool) options |= BitOf(p);
    }
    return options;
  }();

  static constexpr bool kTakesRows = Op::kDefinition.promotion != Promotion::kNone;

  static HWY_INLINE void RunWith(const LoopArguments& arguments, ParamMask on) {
    // Local copies, which the compiler knows that no store can change.
    const auto context = MakeContext<Op, V>(arguments.coefficients, on);
    std::byte* data[] = {arguments.data[kSlot]...};
    const int64_t bytes = arguments.count * SizeOf(kDType);
    const bool prefetch = arguments.prefetch;
    const bool may_stream = kCanStream && arguments.streams && bytes % kCacheLine == 0;
    const int64_t moves[] = {
        MayRepeat<kSlot>() && (arguments.repeated >> kSlot & 1U) != 0 ? 0 : -1 ...};
    V alarm(0);  // Turns NaN with the first element that is not finite.

    for (int64_t rows = kTakesRows ? arguments.rows : 1;;) {
      const bool streams = may_stream && (IsAligned<kSlot>(data[kSlot]) && ...);
      for (int64_t next = 0; next < bytes; next += kCacheLine) {
        const int64_t line = kTakesRows && next > bytes - kCacheLine ? bytes - kCacheLine : next;
        // Operands in the cache get the path without jumps. The others wait for memory anyway.
        if (__builtin_expect(prefetch, !kTakesRows))
          (Prefetch<kSlot>(on, streams, data[kSlot], (line + kPrefetchBytes) & moves[kSlot]), ...);
#pragma GCC unroll 2
        for (int step = 0; step < kCacheLine; step += kStepBytes) {
          V x[sizeof...(kSlot)][Memory::kVectors];
          (Load<kSlot>(on, data[kSlot], (line & moves[kSlot]) + step, x[kSlot]), ...);
          if constexpr (kHasAlarm) {
            for (const V& element : x[0]) alarm = MulAdd(element, V(0), alarm);
          }
          Op::Apply(context, x[kSlot][0]...);
          if constexpr (Memory::kVectors == 2) Op::Apply(context, x[kSlot][1]...);
          // Backwards, because the weight tends to be listed first and to be ready last.
          (Store<kLast - kSlot>(on, streams, data[kLast - kSlot], line + step, x[kLast - kSlot]),
           ...);
        }
      }
      if (--rows == 0) break;
      ((data[kSlot] += arguments.pitches[kSlot]), ...);
    }
    if (kHasAlarm && V::Any(IsNan(alarm))) {
      __atomic_store_n(arguments.not_finite, true, __ATOMIC_RELAXED);
    }
  }

  template <size_t k>
  static consteval bool MayRepeat() {
    return kTakesRows && !kStreamsOf<Op>[k].writes;
  }

  template <size_t k>
  static constexpr bool kIsOnlyWritten = !kStreamsOf<Op>[k].reads;

  template <size_t k>
  static HWY_INLINE bool IsAligned(const std::byte* data) {
    return !kIsOnlyWritten<k> || reinterpret_cast<uintptr_t>(data) % kCacheLine == 0;
  }

  template <size_t k>
  static HWY_INLINE void Prefetch(ParamMask on, bool streams, const std::byte* data, int64_t at) {
    constexpr Param kParam = kStreamsOf<Op>[k];
    if (Holds(kParam.used_if, on) && !(kIsOnlyWritten<k> && streams)) __builtin_prefetch(data + at);
  }

  template <size_t k>
  static HWY_INLINE void Load(ParamMask on, const std::byte* data, int64_t at, V* x) {
    constexpr Param kParam = kStreamsOf<Op>[k];
    if (kParam.reads && Holds(kParam.used_if, on)) return Memory::Load(data + at, x);
    for (int i = 0; i < Memory::kVectors; ++i) x[i] = V(0);
  }

  template <size_t k>
  static HWY_INLINE void Store(ParamMask on, bool streams, std::byte* data, int64_t at,
                               const V* x) {
    constexpr Param kParam = kStreamsOf<Op>[k];
    if (!kParam.writes || !Holds(kParam.used_if, on) || !Holds(kParam.written_if, on)) return;
    if constexpr (kCanStream && kIsOnlyWritten<k>) {
      if (streams) [[unlikely]] {
        Outgoing<kStepBytes> outgoing;
        Narrow(x, outgoing.bytes());
        return outgoing.StreamTo(data + at);
      }
    }
    Narrow(x, data + at);
  }

  static HWY_INLINE void Narrow(const V* x, std::byte* to) {
    // Formulas without promotion are plain arithmetic, on coefficients that have no payload.
    if constexpr (kDType == kBfloat16 && Op::kDefinition.promotion == Promotion::kNone) {
      Memory::template Store<false>(x, to);
    } else {
      Memory::Store(x, to);
    }
  }
};

#if defined(OPSNN_NO_FUSED_MULTIPLY_ADD) || defined(OPSNN_ONLY_ISA)
inline constexpr bool kServesFloat64 = true;
#else
inline constexpr bool kServesFloat64 = false;
#endif

// The loop that has the formula inlined.
template <class Op, DType kDType>
constexpr Loop OwnLoop() {
  if constexpr (SharesLoop<Op>() && kIsLong<Op>) {
    return &LongLoop<Op, typename Storage<kDType>::V::Lane>::Run;
  } else {
    return &StreamLoop<Op, kDType>::Run;
  }
}

template <class Op>
inline constexpr SharedLoop kSharedLoop = SharedLoopOf<Op>(OwnLoop<Op, kFloat32>());

template <class Op, DType kDType>
void WidenedLoop(const LoopArguments& arguments) {
  RunWidened(kSharedLoop<Op>, kDType, arguments);
}

template <class Op, DType kDType>
constexpr Loop LoopIfTaken() {
  // Float64 is rare in networks, and the baseline's loops serve every processor for it, but for
  // long formulas, which gain most from wide vectors.
  constexpr bool kLeftToBaseline = kDType == kFloat64 && !kServesFloat64 && !kIsLong<Op> &&
                                   Op::kDefinition.promotion != Promotion::kNone;
  if constexpr (!Op::kDefinition.dtypes.contains(kDType) || kLeftToBaseline) {
    return nullptr;
  } else if constexpr (IsHalf(kDType) && SharesLoop<Op>()) {
    return &WidenedLoop<Op, kDType>;
  } else {
    return OwnLoop<Op, kDType>();
  }
}

template <class... Ops>
Loop FindLoop(uint64_t formula_key, DType dtype) {
  struct Row {
    uint64_t key;
    Loop float32, float16, bfloat16, float64;
  };
  static constexpr Row kRows[] = {{kFormulaKey<Ops>, LoopIfTaken<Ops, kFloat32>(),
                                   LoopIfTaken<Ops, kFloat16>(), LoopIfTaken<Ops, kBfloat16>(),
                                   LoopIfTaken<Ops, kFloat64>()}...};
  for (const Row& row : kRows) {
    if (row.key != formula_key) continue;
    if (dtype == kFloat32) return row.float32;
    return dtype == kFloat16 ? row.float16 : dtype == kBfloat16 ? row.bfloat16 : row.float64;
  }
  return nullptr;
}

template <class... Ops>
constexpr LoopFinder FinderOf(OperatorList<Ops...>) {
  return &FindLoop<Ops...>;
}

}  // namespace opsnn::cpu::OPSNN_ISA
