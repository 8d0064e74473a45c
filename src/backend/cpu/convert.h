// Runs of elements between any two real dtypes, as Tensor.to converts them. A float becomes an
// integer by cutting toward zero, saturating at 64 bits and then wrapping; NaN gives 0.
#pragma once

#include "backend/cpu/loops.h"

namespace opsnn::cpu {

// Elements `stride` apart. They need not be aligned.
template <class Byte>
struct Run {
  Byte* data;
  DType dtype;
  int64_t stride = 1;
};

// Any count. The two runs must not meet, unless they are the same.
void Convert(const Loops& loops, Run<const std::byte> from, Run<std::byte> to, int64_t count);

// Whether a value can change on becoming a `via`.
constexpr bool MayChange(DType from, DType via) {
  return IsFloat(from) != IsFloat(via) || Promote(from, via) != via;
}

// For operators with a dtype argument, whose values pass through it.
inline void ConvertVia(const Loops& loops, Run<const std::byte> from, DType via, Run<std::byte> to,
                       int64_t count) {
  if (via == to.dtype || !MayChange(from.dtype, via)) return Convert(loops, from, to, count);
  constexpr int64_t kStretch = 256;
  std::byte between[kStretch * 8];
  for (int64_t done = 0; done < count; done += kStretch) {
    const int64_t length = std::min(kStretch, count - done);
    const std::byte* in = from.data + done * from.stride * SizeOf(from.dtype);
    std::byte* out = to.data + done * to.stride * SizeOf(to.dtype);
    Convert(loops, {in, from.dtype, from.stride}, {between, via}, length);
    Convert(loops, {between, via}, {out, to.dtype, to.stride}, length);
  }
}

}  // namespace opsnn::cpu
