// A vector of one lane. Formulas and conversions are templates over a value type V that has the
// operations below; each back end brings its own V with the same ones.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/host_device.h"

namespace opsnn {

template <class T>
struct Scalar {
  using Lane = T;
  using Bits = Scalar<uint32_t>;

  Scalar() = default;
  template <class Number>
  constexpr explicit Scalar(Number lane) : raw(static_cast<T>(lane)) {}

  static constexpr bool Any(bool mask) { return mask; }

  T raw;
};

template <class T>
OPSNN_HOST_DEVICE Scalar<T> operator+(Scalar<T> a, Scalar<T> b) {
  return Scalar<T>(a.raw + b.raw);
}
template <class T>
OPSNN_HOST_DEVICE Scalar<T> operator-(Scalar<T> a, Scalar<T> b) {
  return Scalar<T>(a.raw - b.raw);
}
template <class T>
OPSNN_HOST_DEVICE Scalar<T> operator*(Scalar<T> a, Scalar<T> b) {
  return Scalar<T>(a.raw * b.raw);
}
template <class T>
OPSNN_HOST_DEVICE Scalar<T> operator/(Scalar<T> a, Scalar<T> b) {
  return Scalar<T>(a.raw / b.raw);
}
template <class T>
OPSNN_HOST_DEVICE Scalar<T> operator-(Scalar<T> a) {
  return Scalar<T>(-a.raw);
}
template <class T>
OPSNN_HOST_DEVICE Scalar<T> Abs(Scalar<T> a) {
  using std::abs;
  return Scalar<T>(abs(a.raw));
}
template <class T>
OPSNN_HOST_DEVICE Scalar<T> Sqrt(Scalar<T> a) {
  using std::sqrt;
  return Scalar<T>(sqrt(a.raw));
}

template <class T>
OPSNN_HOST_DEVICE bool operator<(Scalar<T> a, Scalar<T> b) {
  return a.raw < b.raw;
}
template <class T>
OPSNN_HOST_DEVICE bool operator==(Scalar<T> a, Scalar<T> b) {
  return a.raw == b.raw;
}
template <class T>
OPSNN_HOST_DEVICE bool IsNan(Scalar<T> a) {
  using std::isnan;
  return isnan(a.raw);
}
template <class T>
OPSNN_HOST_DEVICE Scalar<T> Select(bool mask, Scalar<T> yes, Scalar<T> no) {
  return mask ? yes : no;
}

template <class T>
OPSNN_HOST_DEVICE Scalar<T> operator&(Scalar<T> a, Scalar<T> b) {
  return Scalar<T>(a.raw & b.raw);
}
template <class T>
OPSNN_HOST_DEVICE Scalar<T> operator|(Scalar<T> a, Scalar<T> b) {
  return Scalar<T>(a.raw | b.raw);
}
template <int kBits, class T>
OPSNN_HOST_DEVICE Scalar<T> ShiftLeft(Scalar<T> a) {
  return Scalar<T>(a.raw << kBits);
}
template <int kBits, class T>
OPSNN_HOST_DEVICE Scalar<T> ShiftRight(Scalar<T> a) {
  return Scalar<T>(a.raw >> kBits);
}

// a * b + c, rounded once.
template <class T>
OPSNN_HOST_DEVICE Scalar<T> MulAdd(Scalar<T> a, Scalar<T> b, Scalar<T> c) {
  using std::fma;
  return Scalar<T>(fma(a.raw, b.raw, c.raw));
}

// c - a * b, rounded once.
template <class T>
OPSNN_HOST_DEVICE Scalar<T> NegMulAdd(Scalar<T> a, Scalar<T> b, Scalar<T> c) {
  return MulAdd(-a, b, c);
}

// For what has no vector form.
template <class Function, class T, class... Same>
OPSNN_HOST_DEVICE Scalar<T> MapLanes(Function function, Scalar<T> a, Same... others) {
  return Scalar<T>(function(a.raw, others.raw...));
}

template <class To, class T>
OPSNN_HOST_DEVICE To BitCast(Scalar<T> a) {
  return To(std::bit_cast<typename To::Lane>(a.raw));
}

}  // namespace opsnn
