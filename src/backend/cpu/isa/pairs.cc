// The loop of dtypes/pair_loops.h.
#include <hwy/highway.h>

#include "backend/cpu/dtypes/pair_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/vec.h"

namespace opsnn::cpu::OPSNN_ISA {

#if HWY_TARGET == HWY_SCALAR
constinit const PairProduct kPairProduct = nullptr;
#else
namespace {

using F32 = Vec<float>;

HWY_INLINE void MultiplyVectors(const std::byte* x, const std::byte* y, std::byte* out) {
  const F32 own = LoadVec<float>(x), other = hn::Reverse2(F32::Tag(), own.raw);
  const F32 factor = LoadVec<float>(y), across = hn::DupOdd(factor.raw);
  const F32 along = own * F32(hn::DupEven(factor.raw));
  StoreVec(F32(hn::OddEven(MulAdd(other, across, along).raw, NegMulAdd(other, across, along).raw)),
           out);
}

void Multiply(const std::byte* x, const std::byte* y, std::byte* out, int64_t count) {
  constexpr int64_t kStep = sizeof(F32);
  const int64_t rest = 8 * count % kStep, body = 8 * count - rest;
  for (int64_t at = 0; at < body; at += kStep) MultiplyVectors(x + at, y + at, out + at);
  if (rest == 0) return;
  std::byte last_x[kStep] = {}, last_y[kStep] = {};
  __builtin_memcpy(last_x, x + body, rest);
  __builtin_memcpy(last_y, y + body, rest);
  MultiplyVectors(last_x, last_y, last_x);
  __builtin_memcpy(out + body, last_x, rest);
}

}  // namespace

constinit const PairProduct kPairProduct = &Multiply;
#endif

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
