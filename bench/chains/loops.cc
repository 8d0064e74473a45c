#include "chains/loops.h"

#include <hwy/highway.h>

#include <array>
#include <atomic>
#include <cmath>
#include <tuple>
#include <utility>

#include "backend/cpu/loops.h"
#include "core/error.h"
#include "engine/formula.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/stream_loop.h"
#include "chains/formulas.h"
#include "ops/elementwise/activations.h"

namespace opsnn::cpu::OPSNN_ISA {

using opsnn::Sigmoid, opsnn::Tanh;  // NOLINT(misc-unused-using-decls): found by the argument.
// clang-format off
HWY_INLINE F32 operator+(F32 x, float y) { return x + F32(y); }
HWY_INLINE F32 operator*(F32 x, float y) { return x * F32(y); }
HWY_INLINE F32 AddScaled(F32 x, F32 y, float alpha) { return MulAdd(F32(alpha), y, x); }
HWY_INLINE F32 Addcmul(F32 x, F32 a, F32 b, float value) { return MulAdd(a * value, b, x); }
HWY_INLINE F32 Addcdiv(F32 x, F32 a, F32 b, float value) { return x + a * value / b; }
HWY_INLINE F32 Gelu(F32 x) { return ops::elementwise::GeluOf(x, false); }
HWY_INLINE F32 Silu(F32 x) { return ops::elementwise::SiluOf(x); }
HWY_INLINE F32 Hardswish(F32 x) { return x * ops::elementwise::HardGate(x); }
HWY_INLINE F32 MaskedFill(F32 x, F32 mask, float value) { return BitCast<F32>(Select(BitCast<U32>(mask) == U32(0), BitCast<U32>(x), BitCast<U32>(F32(value)))); }
// clang-format on

namespace {

using namespace bench::chains;

template <DType kDType>
struct Stored {
  HWY_INLINE F32 operator()(F32 x) const {
    if constexpr (kDType == kBfloat16) return BitCast<F32>(RoundToBfloat16(x) & U32(0xffff0000));
    std::byte element[sizeof x];
    StoreInOrder<kDType>(x, element);
    return LoadInOrder<kDType>(element);
  }
};

template <class Chain, DType kDType, class Inputs = std::make_index_sequence<Chain::kInputs.size()>>
struct OneLoop;

// A step takes two vectors.
template <class Chain, DType kDType, size_t... k>
struct OneLoop<Chain, kDType, std::index_sequence<k...>> {
  static constexpr int kSize = SizeOf(kDType), kInputs = sizeof...(k);
  static constexpr int kOutputs =
      decltype(Chain::Of(Stored<kDType>(), (void(k), F32())...))().size();

  [[gnu::flatten]] static void Run(const bench::ChainJob& job) {
    if (job.streaming) return job.prefetch ? Rows<true, true>(job) : Rows<true, false>(job);
    job.prefetch ? Rows<false, true>(job) : Rows<false, false>(job);
  }

  template <bool kStreams, bool kPrefetches>
  static HWY_INLINE void Rows(const bench::ChainJob& job) {
    std::byte* data[kInputs + kOutputs];
    for (int t = 0; t < kInputs + kOutputs; ++t) data[t] = static_cast<std::byte*>(job.tensors[t]);
    for (int64_t row = job.first_row, end = job.end_row; row < end; ++row) {
      const F32 of_row[] = {Chain::kInputs[k] == kPerRow ? Broadcast(data[k] + row * kSize)
                                                         : F32(0)...};
      for (int64_t column = 0; column < Chain::kColumns; column += 2 * F32::kLanes) {
        const int64_t at = row * Chain::kColumns + column;
        F32 x[][2] = {{of_row[k], of_row[k]}...};
        (Load<Chain::kInputs[k], kPrefetches>(data[k], at, column, x[k]), ...);
        const auto first = Chain::Of(Stored<kDType>(), x[k][0]...);
        const auto second = Chain::Of(Stored<kDType>(), x[k][1]...);
#pragma GCC unroll 4
        for (int t = 0; t < kOutputs; ++t) {
          Store<kStreams>(first[t], second[t], data[kInputs + t] + at * kSize);
        }
      }
    }
    if (kStreams) std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  static HWY_INLINE F32 Broadcast(const std::byte* element) {
    hwy::UnsignedFromSize<kSize> bits;
    __builtin_memcpy(&bits, element, kSize);
    std::byte repeated[sizeof(F32)];
    StoreVec(Vec<decltype(bits)>(bits), repeated);
    return LoadInOrder<kDType>(repeated);
  }

  template <Operand kOperand, bool kPrefetches>
  static HWY_INLINE void Load(const std::byte* data, int64_t at, int64_t column, F32* x) {
    if constexpr (kOperand == kPerRow) return;
    data += kOperand == kMask ? at : (kOperand == kPerColumn ? column : at) * kSize;
    if (kPrefetches && kOperand != kPerColumn) {
      for (int line = 0; line < 2 * F32::kLanes * kSize; line += 64) {
        __builtin_prefetch(data + 2048 + line);
      }
    }
    const auto* flags = reinterpret_cast<const uint8_t*>(data);
    if constexpr (kOperand != kMask) {
      Storage<kDType>::Load(data, x);
      if (kDType != kBfloat16) Storage<kDType>::Load(data + F32::kLanes * kSize, x + 1);
    } else if constexpr (kDType == kBfloat16 && F32::kLanes > 1) {
      // The even elements and the odd ones, as Storage has them.
      const U32 pairs = BitCast<U32>(Promoted<uint16_t>(flags));
      x[0] = BitCast<F32>(ShiftLeft<16>(pairs));
      x[1] = BitCast<F32>(ShiftRight<16>(pairs));
    } else {
      for (const int half : {0, 1})
        x[half] = BitCast<F32>(Promoted<uint32_t>(flags + half * F32::kLanes));
    }
  }

  template <class T, class Tag = typename Vec<T>::Tag>
  static HWY_INLINE Vec<T> Promoted(const uint8_t* bytes) {
    return hn::PromoteTo(Tag(), hn::LoadU(hn::Rebind<uint8_t, Tag>(), bytes));
  }

  template <bool kStreams>
  static HWY_INLINE void Store(F32 first, F32 second, std::byte* to) {
    constexpr int kVectors = kDType == kBfloat16 ? 2 : 1, kBytes = kVectors * F32::kLanes * kSize;
    const F32 x[] = {first, second};
#pragma GCC unroll 2
    for (int half = 0; half < 2; half += kVectors) {
      Outgoing<kBytes> outgoing;
      Storage<kDType>::Store(x + half, kStreams ? outgoing.bytes() : to + half * kBytes);
      if (kStreams) outgoing.StreamTo(to + half * kBytes);
    }
  }
};

template <DType kDType, class... Chains>
bench::ChainLoop LoopAmong(int chain, std::tuple<Chains...> /*all*/) {
  return std::array{&OneLoop<Chains, kDType>::Run...}[chain];
}

}  // namespace
}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();

namespace opsnn::bench {

ChainLoop ChainLoopOf(int chain, DType dtype) {
  using cpu::OPSNN_ISA::LoopAmong;
  if (dtype == kFloat32) return LoopAmong<kFloat32>(chain, chains::All());
  if (dtype == kFloat16) return LoopAmong<kFloat16>(chain, chains::All());
  return dtype == kBfloat16 ? LoopAmong<kBfloat16>(chain, chains::All()) : nullptr;
}

const char* const kChainIsa = HWY_STR(OPSNN_ISA);

}  // namespace opsnn::bench
