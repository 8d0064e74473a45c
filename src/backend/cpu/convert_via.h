// Conversions for operators with a dtype argument, whose values pass through it.
#pragma once

#include "backend/cpu/convert.h"

namespace opsnn::cpu {

// Whether a value can change on becoming a `via`.
constexpr bool MayChange(DType from, DType via) {
  return IsFloat(from) != IsFloat(via) || Promote(from, via) != via;
}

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

// Where element `offset` of a view lies.
inline std::byte* ElementAt(const TensorView& view, int64_t offset) {
  return view.data() + offset * SizeOf(view.dtype);
}

}  // namespace opsnn::cpu
