// Range checks and running sums: loops so plain that the compiler turns them into vectors.
#include <hwy/highway.h>

#include <cstring>

#include "backend/cpu/movement/index_loops.h"

HWY_BEFORE_NAMESPACE();

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <class T>
HWY_INLINE T At(const std::byte* data, int64_t k) {
  T value;
  std::memcpy(&value, data + k * int64_t{sizeof value}, sizeof value);
  return value;
}

// A value is in range if neither it nor its distance from the last is negative. That needs no
// comparison, which the baseline's vectors lack for 64 bits.
template <class Bits>
HWY_INLINE bool NoneOutside(const std::byte* indices, int64_t stride, int64_t count, Bits last) {
  Bits signs = 0;
  for (int64_t k = 0; k < count; ++k) {
    const Bits value = At<Bits>(indices, k * stride);
    signs |= value | (last - value);
  }
  return signs >> (8 * sizeof(Bits) - 1) == 0;
}

bool InRange(DType dtype, const std::byte* indices, int64_t stride, int64_t count, int64_t extent) {
  if (dtype == kInt64) return NoneOutside<uint64_t>(indices, stride, count, extent - 1);
  return NoneOutside<uint32_t>(indices, stride, count, HWY_MIN(extent - 1, int64_t{INT32_MAX}));
}

template <class Sum, class Term = Sum>
HWY_INLINE void AddAs(const std::byte* HWY_RESTRICT terms, std::byte* HWY_RESTRICT sums,
                      int64_t count) {
  for (int64_t k = 0; k < count; ++k) {
    Sum sum = At<Sum>(sums, k);
    if constexpr (sizeof(Term) == 2) {
      sum += __builtin_bit_cast(float, uint32_t{At<Term>(terms, k)} << 16);
    } else {
      sum += At<Term>(terms, k);
    }
    std::memcpy(sums + k * sizeof sum, &sum, sizeof sum);
  }
}

void Add(DType dtype, const std::byte* terms, std::byte* sums, int64_t count) {
  if (dtype == kFloat32) return AddAs<float>(terms, sums, count);
  if (dtype == kBfloat16) return AddAs<float, uint16_t>(terms, sums, count);
  dtype == kFloat64 ? AddAs<double>(terms, sums, count) : AddAs<uint64_t>(terms, sums, count);
}

}  // namespace

constinit const IndexLoops kIndexLoops = {&InRange, &Add};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
