// Conversions between fp32 and the 16-bit types, over any fp32 value type V; a 16-bit value sits
// in a 32-bit lane. Narrowing rounds to nearest even and keeps NaN. No step passes through an fp32
// subnormal, so flushing them changes nothing. Templates only: compiled per instruction set.
#pragma once

#include "core/host_device.h"

namespace opsnn {

// Leaves noise in the lower half. Would turn a NaN whose lower half is not zero into something
// else.
template <class U>
OPSNN_HOST_DEVICE U RoundUpperHalf(U bits) {
  return bits + U(0x7fff) + (ShiftRight<16>(bits) & U(1));
}

// The bfloat16 is the upper half of the result.
template <class V>
OPSNN_HOST_DEVICE typename V::Bits RoundToBfloat16(V x) {
  using U = typename V::Bits;
  return RoundUpperHalf(BitCast<U>(Select(IsNan(x), BitCast<V>(U(0x7fc00000)), x)));
}

template <class V>
OPSNN_HOST_DEVICE V WidenFloat16(typename V::Bits half) {
  using U = typename V::Bits;
  const U magnitude = half & U(0x7fff);
  const U moved = ShiftLeft<13>(magnitude);
  const U normal = moved + U((127 - 15) << 23);
  const U not_finite = moved | U(0x7f800000);
  // The last place of 0.5 is worth 2^-24, as is that of a subnormal float16.
  const U subnormal = BitCast<U>(BitCast<V>(magnitude | U(0x3f000000)) - V(0.5F));
  const U wide =
      Select(magnitude < U(0x0400), subnormal, Select(magnitude < U(0x7c00), normal, not_finite));
  return BitCast<V>(wide | ShiftLeft<16>(half & U(0x8000)));
}

// The processor must be rounding to nearest.
template <class V>
OPSNN_HOST_DEVICE typename V::Bits NarrowToFloat16(V x) {
  using U = typename V::Bits;
  const U bits = BitCast<U>(x);
  const U magnitude = bits & U(0x7fffffff);
  const U rounded = magnitude + U(0xfff) + (ShiftRight<13>(magnitude) & U(1));
  const U normal = ShiftRight<13>(rounded - U((127 - 15) << 23));
  const U not_finite = Select(U(0x7f800000) < magnitude, U(0x7e00), U(0x7c00));
  // Adding 0.5 makes the processor round to a multiple of 2^-24.
  const U subnormal = BitCast<U>(BitCast<V>(magnitude) + V(0.5F)) - U(0x3f000000);
  const U narrow = Select(magnitude < U((127 - 14) << 23), subnormal,
                          Select(magnitude < U((127 + 16) << 23), normal, not_finite));
  return narrow | (ShiftRight<16>(bits) & U(0x8000));
}

}  // namespace opsnn
