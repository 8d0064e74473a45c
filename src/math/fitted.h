// What a function needs in order to be written once for fp32 and float64 lanes, with a polynomial
// for each. Those for fp32 are fitted as in elementary.h, and those for float64 interpolate at
// Chebyshev's points. Templates only: compiled per instruction set.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "math/elementary.h"

namespace opsnn {

// Clang 14 finds a vector's own only if it has seen some template of the name.
template <int kBits>
void ShiftLeft() = delete;
template <int kBits>
void ShiftRight() = delete;

template <class V>
inline constexpr bool kIsFitted = kHasFloatLanes<V> || std::is_same_v<typename V::Lane, double>;

// What other lanes do instead: they call the C library. A tally counts kFlops, which is roughly
// what the fp32 form takes.
template <int kFlops, class Function, class V, class... Same>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ByCLibrary(Function function, V x,
                                                             Same... others) {
  if constexpr (std::is_floating_point_v<typename V::Lane>) {
    return MapLanes(function, x, others...);
  } else {
    return V(V::Lane::Spend(kFlops));
  }
}

// V with unsigned lanes of the same width.
template <class V>
struct Unsigned;
template <template <class> class Vector>
struct Unsigned<Vector<float>> : std::type_identity<Vector<uint32_t>> {};
template <template <class> class Vector>
struct Unsigned<Vector<double>> : std::type_identity<Vector<uint64_t>> {};
template <template <class> class Group, class V>
struct Unsigned<Group<V>> : std::type_identity<Group<typename Unsigned<V>::type>> {};

// How the lanes of V hold a number.
template <class V>
struct Encoding {
  using Words = typename Unsigned<V>::type;
  static constexpr int kSignBit = kHasFloatLanes<V> ? 31 : 63;
  static constexpr int kFractionBits = kHasFloatLanes<V> ? 23 : 52;
  static constexpr int kBias = kHasFloatLanes<V> ? 127 : 1023;
  // Adding this to a smaller number rounds it to a whole one, and leaves that in the low bits.
  static constexpr double kRounder = kHasFloatLanes<V> ? 0x1.8p23 : 0x1.8p52;
};

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline auto WordsOf(V x) {
  return BitCast<typename Encoding<V>::Words>(x);
}

// One number in fp32 lanes, and another in any others.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ByPrecision(double narrow, double wide) {
  return V(kHasFloatLanes<V> ? narrow : wide);
}

template <class V, class T, size_t... k>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Horner(V x, const T* c,
                                                         std::index_sequence<k...>) {
  V sum(c[sizeof...(k)]);
  ((sum = MulAdd(sum, x, V(c[sizeof...(k) - 1 - k]))), ...);
  return sum;
}

// c0 + c1 x + c2 x^2 + ..., with the coefficients for the lanes' precision.
template <class V, size_t kFew, size_t kMany>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Fitted(V x, const float (&narrow)[kFew],
                                                         const double (&wide)[kMany]) {
  if constexpr (kHasFloatLanes<V> || !std::is_floating_point_v<typename V::Lane>) {
    return Horner(x, narrow, std::make_index_sequence<kFew - 1>());
  } else {
    return Horner(x, wide, std::make_index_sequence<kMany - 1>());
  }
}

// x + x^3 (c0 + c1 x^2 + ...)
template <class V, size_t kFew, size_t kMany>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V FittedOdd(V x, const float (&narrow)[kFew],
                                                            const double (&wide)[kMany]) {
  const V square = x * x;
  return MulAdd(x * square, Fitted(square, narrow, wide), x);
}

}  // namespace opsnn
