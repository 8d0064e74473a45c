// The complement and the inverse of normal.h's Erf, fitted as in elementary.h. Templates only:
// compiled per instruction set.
#pragma once

#include "math/exponential.h"
#include "math/normal.h"
#include "math/rounding.h"

namespace opsnn {

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Erfc(V x) {
  if constexpr (kHasFloatLanes<V>) {
    // Beyond 10.1 the result rounds to 0.
    const V a = AtMost(Abs(x), V(10.1F)), square = a * a;
    const SplitExp<V> bell = SplitExpOf(-square, ExcessOfSquare(a, square));
    // (1 + 2 a) e^(a^2) erfc(a) is so flat that the rounding of this variable does not show.
    const V q = (a - V(2)) / (a + V(2));
    const V flat =
        Polynomial(q, 1.2769784F, -0.092763916F, -0.16603096F, 0.1640546F, -0.05420749F,
                   -0.008057976F, 0.008640354F, 0.0013141147F, -0.0012381625F, -0.00040469225F);
    const V scaled = MulAdd(flat, bell.fraction, flat) / MulAdd(a, V(2), V(1));
    const V tail = TimesPowerOfTwo(scaled, bell.n);
    return Select(x < V(0), V(2) - tail, tail);
  } else {
    return ByCLibrary<50>([](auto lane) { return std::erfc(lane); }, x);
  }
}

// One step of Halley's method toward the y whose erf is a. It triples the number of right digits.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V NearerErfinv(V y, V a) {
  const auto miss = [](auto at, auto wanted) {
    return wanted < 0.5 ? std::erf(at) - wanted : 1 - wanted - std::erfc(at);
  };
  const V step = ByCLibrary<0>(miss, y, a) * V(0.886226925452758) * Exp(y * y);
  return y - step / MulAdd(y, step, V(1));
}

// erfinv(a) / a is a smooth function of w = -ln(1 - a^2), and in the tail of its root.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Erfinv(V x) {
  constexpr bool kIsWide = std::is_same_v<typename V::Lane, double>;
  const V a = Abs(x), gap = (V(1) - a) * (V(1) + a);
  V w;
  if constexpr (kHasFloatLanes<V>) {
    w = -LogOfNormal(gap, V(kShiftBias));
  } else {
    w = -Log(gap);
  }
  V y = a * Polynomial(w, 0.8862269F, 0.23201482F, 0.011542798F, -0.0023213122F, -0.0001417304F,
                       5.3265354e-05F, 8.865241e-07F, -1.3380276e-06F, 1.5041098e-07F,
                       -5.5498943e-09F);
  if (const auto in_tail = V(0.9966F) < a; AnyLane<V>(in_tail)) {
    const V s = Sqrt(w) - V(3), fitted = AtMost(s, V(1));
    V tail = Polynomial(fitted, 2.8329768F, 1.001674F, 0.009440674F, -0.0076206517F, 0.0057307044F,
                        -0.0036814348F, 0.0013668046F, 0.000109731714F, -0.00021316051F);
    // Only float64 gets beyond the fit, where the function is nearly straight.
    if constexpr (kIsWide) tail = NearerErfinv(a * MulAdd(s - fitted, V(1.01), tail), a) / a;
    y = Select(in_tail, a * tail, y);
  }
  if constexpr (kIsWide) y = NearerErfinv(y, a);
  const V outside = Select(a == V(1), V(kInfinity), V(__builtin_nanf("")));
  return CopySign(Select(a < V(1), y, outside), x);
}

}  // namespace opsnn
