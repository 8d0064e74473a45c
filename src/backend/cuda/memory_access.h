// How kernels read and write device memory, and convert what they find there.
#pragma once

#include <bit>
#include <type_traits>

#include "backend/cuda/kernel.h"
#include "math/element.h"
#include "math/half.h"
#include "math/scalar.h"

namespace opsnn::cuda {

// Kernels get addresses, counts and coefficients in words.
using Word = uint64_t;

inline Word WordOf(const void* address) { return std::bit_cast<Word>(address); }

// An address in global memory is the same number as a generic one. Saying which it is saves the GPU
// from finding out at each access.
template <class T>
OPSNN_HOST_DEVICE T& At(Word address) {
#ifdef __CUDA_ARCH__
  return *static_cast<T*>(__cvta_global_to_generic(address));
#else
  return *std::bit_cast<T*>(address);
#endif
}

// A coefficient travels in the type that the formula computes in, so an fp32 kernel never meets a
// double. Those of integer formulas already hold the bits of an int64; see MakeContext.
OPSNN_HOST_DEVICE inline Word CoefficientWord(double coefficient, DType lane) {
  if (lane == kFloat32) return std::bit_cast<uint32_t>(static_cast<float>(coefficient));
  return std::bit_cast<Word>(coefficient);
}

template <class Lane>
OPSNN_HOST_DEVICE Lane LaneOf(Word bits) {
  return std::bit_cast<Lane>(
      static_cast<std::conditional_t<sizeof(Lane) == 4, uint32_t, Word>>(bits));
}

// The two 16-bit types. A pair of elements shares 32 bits, with the first in the lower half.

OPSNN_HOST_DEVICE inline float FromFloat16(uint16_t half) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(half));
  return wide;
#else
  return WidenFloat16<Scalar<float>>(Scalar<uint32_t>(half)).raw;
#endif
}

OPSNN_HOST_DEVICE inline float FromBfloat16(uint16_t half) {
  return std::bit_cast<float>(uint32_t{half} << 16);
}

OPSNN_HOST_DEVICE inline uint32_t ToFloat16Pair(float first, float second) {
#ifdef __CUDA_ARCH__
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
#else
  return NarrowToFloat16(Scalar<float>(first)).raw | NarrowToFloat16(Scalar<float>(second)).raw
                                                         << 16;
#endif
}

OPSNN_HOST_DEVICE inline uint32_t ToBfloat16Pair(float first, float second) {
#ifdef __CUDA_ARCH__
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
#else
  return RoundToBfloat16(Scalar<float>(first)).raw >> 16 |
         (RoundToBfloat16(Scalar<float>(second)).raw & 0xffff0000);
#endif
}

// Eight neighbouring elements of fp32, fp16 or bf16, moved 16 bytes at a time. Loading and widening
// are apart so that a kernel can start all its loads before it waits for any.
class Octet {
 public:
  static constexpr int kElements = 8;
  static constexpr int kAlignment = 16;

  static constexpr bool Takes(DType dtype) {
    return dtype == kFloat32 || dtype == kFloat16 || dtype == kBfloat16;
  }

  // Which elements of a tensor one thread moves.
  struct Place {
    int64_t first;
    int second;  // From `first` to the second four. It is 4 unless all tensors are fp32.
    bool lone;   // Only `first` exists.
  };

  // A tensor is so many units: its whole octets, then each of the elements left over.
  static constexpr int64_t UnitsOf(int64_t size) { return size / kElements + size % kElements; }

  // A warp's fp32 accesses are neighbours only if each thread's two fours lie far apart, and its
  // 16-bit ones only if they lie together.
  OPSNN_HOST_DEVICE static Place PlaceOf(int64_t tile, uint32_t thread, int64_t size,
                                         bool all_float32) {
    const int64_t octets = size / kElements, start = tile * kBlockThreads, unit = start + thread;
    if (all_float32 && start + kBlockThreads <= octets) {
      return {start * kElements + thread * 4, kBlockThreads * 4, false};
    }
    if (unit < octets) return {unit * kElements, 4, false};
    return {octets * kElements + (unit - octets), 0, true};
  }

  OPSNN_HOST_DEVICE void Load(Word data, DType dtype, const Place& place) {
    if (dtype != kFloat32) {
      low_ = At<const Quad>(data + place.first * 2);
    } else {
      low_ = At<const Quad>(data + place.first * 4);
      high_ = At<const Quad>(data + (place.first + place.second) * 4);
    }
  }

  // The other seven stay 0.
  OPSNN_HOST_DEVICE void LoadLone(Word data, DType dtype, int64_t element) {
    low_.bits[0] = dtype != kFloat32 ? At<const uint16_t>(data + element * 2)
                                     : At<const uint32_t>(data + element * 4);
  }

  OPSNN_HOST_DEVICE void Store(Word data, DType dtype, const Place& place) const {
    if (dtype != kFloat32) {
      At<Quad>(data + place.first * 2) = low_;
    } else {
      At<Quad>(data + place.first * 4) = low_;
      At<Quad>(data + (place.first + place.second) * 4) = high_;
    }
  }

  OPSNN_HOST_DEVICE void StoreLone(Word data, DType dtype, int64_t element) const {
    if (dtype != kFloat32) {
      At<uint16_t>(data + element * 2) = static_cast<uint16_t>(low_.bits[0]);
    } else {
      At<uint32_t>(data + element * 4) = low_.bits[0];
    }
  }

  // From `dtype` to fp32, in place.
  OPSNN_HOST_DEVICE void Widen(DType dtype) {
    const Quad pairs = low_;
    if (dtype == kFloat16) {
      OPSNN_UNROLL
      for (int i = 0; i < kElements; ++i) Set(i, FromFloat16(pairs.bits[i / 2] >> i % 2 * 16));
    } else if (dtype == kBfloat16) {
      OPSNN_UNROLL
      for (int i = 0; i < kElements; ++i) Set(i, FromBfloat16(pairs.bits[i / 2] >> i % 2 * 16));
    }
  }

  OPSNN_HOST_DEVICE void Narrow(DType dtype) {
    if (dtype == kFloat16) {
      OPSNN_UNROLL
      for (int i = 0; i < 4; ++i) low_.bits[i] = ToFloat16Pair(Get(2 * i), Get(2 * i + 1));
    } else if (dtype == kBfloat16) {
      OPSNN_UNROLL
      for (int i = 0; i < 4; ++i) low_.bits[i] = ToBfloat16Pair(Get(2 * i), Get(2 * i + 1));
    }
  }

  // While it is wide.
  OPSNN_HOST_DEVICE float Get(int i) const {
    return std::bit_cast<float>(i < 4 ? low_.bits[i] : high_.bits[i - 4]);
  }
  OPSNN_HOST_DEVICE void Set(int i, float value) {
    (i < 4 ? low_.bits[i] : high_.bits[i - 4]) = std::bit_cast<uint32_t>(value);
  }

 private:
  struct alignas(kAlignment) Quad {
    uint32_t bits[4];
  };
  Quad low_{}, high_{};
};

// One element of any real dtype, at any address, converted as the cpu device converts it.

OPSNN_HOST_DEVICE inline int BytesOf(DType dtype) {
  constexpr DTypeSet kTwo = {kFloat16, kBfloat16, kInt16, kUint16};
  constexpr DTypeSet kFour = {kFloat32, kInt32, kUint32}, kEight = {kFloat64, kInt64, kUint64};
  return kFour.contains(dtype) ? 4 : kTwo.contains(dtype) ? 2 : kEight.contains(dtype) ? 8 : 1;
}

OPSNN_HOST_DEVICE inline Word LoadBits(Word address, int bytes) {
  if (bytes > 1 && (address & (bytes - 1)) == 0) {
    if (bytes == 4) return At<const uint32_t>(address);
    return bytes == 2 ? At<const uint16_t>(address) : At<const Word>(address);
  }
  Word bits = 0;
  OPSNN_ROLLED
  for (int k = 0; k < bytes; ++k) bits |= Word{At<const uint8_t>(address + k)} << 8 * k;
  return bits;
}

OPSNN_HOST_DEVICE inline void StoreBits(Word address, int bytes, Word bits) {
  if (bytes == 1 || (address & (bytes - 1)) != 0) {
    OPSNN_ROLLED
    for (int k = 0; k < bytes; ++k) At<uint8_t>(address + k) = static_cast<uint8_t>(bits >> 8 * k);
  } else if (bytes == 4) {
    At<uint32_t>(address) = static_cast<uint32_t>(bits);
  } else if (bytes == 2) {
    At<uint16_t>(address) = static_cast<uint16_t>(bits);
  } else {
    At<Word>(address) = bits;
  }
}

// What is left of an integer after it has been stored in `dtype`.
OPSNN_HOST_DEVICE inline int64_t Wrapped(Word bits, DType dtype) {
  if (dtype == kBool) return bits != 0 ? 1 : 0;
  const int spare = 64 - 8 * BytesOf(dtype);
  const bool is_signed = dtype == kInt8 || dtype == kInt16 || dtype == kInt32;
  return is_signed ? static_cast<int64_t>(bits << spare) >> spare
                   : static_cast<int64_t>(bits << spare >> spare);
}

template <class Lane, class From>
OPSNN_HOST_DEVICE Lane FromFloat(From value) {
  if constexpr (std::is_integral_v<Lane>) {
    return Truncate(value);
  } else {
    return static_cast<Lane>(value);
  }
}

template <class Lane>
OPSNN_OUT_OF_LINE OPSNN_HOST_DEVICE Lane LoadAs(Word address, DType dtype) {
  const Word bits = LoadBits(address, BytesOf(dtype));
  if (dtype == kFloat32) return FromFloat<Lane>(LaneOf<float>(bits));
  if (dtype == kBfloat16) return FromFloat<Lane>(FromBfloat16(static_cast<uint16_t>(bits)));
  if (dtype == kFloat16) return FromFloat<Lane>(FromFloat16(static_cast<uint16_t>(bits)));
  if (dtype == kFloat64) return FromFloat<Lane>(LaneOf<double>(bits));
  return dtype == kUint64 ? static_cast<Lane>(bits) : static_cast<Lane>(Wrapped(bits, dtype));
}

template <class Lane>
OPSNN_OUT_OF_LINE OPSNN_HOST_DEVICE void StoreAs(Word address, DType dtype, Lane value) {
  Word bits = 0;
  if (dtype == kFloat32) {
    bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  } else if (dtype == kBfloat16) {
    bits = ToBfloat16Pair(OddFloat(value), 0);
  } else if (dtype == kFloat16) {
    bits = ToFloat16Pair(OddFloat(value), 0);
  } else if (dtype == kFloat64) {
    bits = std::bit_cast<Word>(static_cast<double>(value));
  } else if (dtype == kBool) {
    bits = value != 0 ? 1 : 0;
  } else if constexpr (std::is_integral_v<Lane>) {
    bits = value;
  } else {
    const bool above_int64 = dtype == kUint64 && value >= Lane(0x1p63) && value < Lane(0x1p64);
    bits = above_int64 ? static_cast<Word>(value) : Truncate(value);
  }
  StoreBits(address, BytesOf(dtype), bits);
}

}  // namespace opsnn::cuda
