// The complement and the inverse of normal.h's Erf. Templates only: compiled per instruction set.
#pragma once

#include "math/exponential.h"
#include "math/normal.h"
#include "math/rounding.h"

namespace opsnn {

// e^(-a^2), for an a below 32. The exponential would magnify the rounding of the square.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline Binade<V> BinadeOfBell(V a) {
  const V square = a * a;
  if constexpr (kHasFloatLanes<V>) {
    return BinadeOfExp(-square, ExcessOfSquare(a, square));
  } else {
    const V high = a + V(0x1p32) - V(0x1p32);  // Its square is exact.
    return BinadeOfExp(-square, NegMulAdd(a - high, a + high, NegMulAdd(high, high, square)));
  }
}

// e^(a^2) erfc(a), for an a from 0 to where erfc rounds to 0.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ScaledErfc(V a) {
  // Times 1 + 2 a it is so flat that the rounding of this variable does not show.
  const V middle = ByPrecision<V>(2, 4), q = (a - middle) / (a + middle);
  const V flat =
      Fitted(q,
             {1.2769784F, -0.092763916F, -0.16603096F, 0.1640546F, -0.05420749F, -0.008057976F,
              0.008640354F, 0.0013141147F, -0.0012381625F, -0.00040469225F},
             {1.2329951186255526,      -0.13962111684056286,    0.015379652102621091,
              0.0680970542547336,      -0.10103906603637362,    0.09373283499690535,
              -0.0663303658110103,     0.03716751556105671,     -0.016197734065502876,
              0.005031969765051122,    -0.0007577732963739462,  -0.00019925553476007838,
              0.0001506220523230599,   -2.4403160497192634e-05, -1.1224293594679385e-05,
              5.718067004785881e-06,   3.006053020270926e-07,   -8.356886054802244e-07,
              6.326381936013845e-08,   1.1597564919712835e-07,  -7.796210935750394e-09,
              -1.3952812123042382e-08, -1.907388627007971e-09});
  return flat / MulAdd(a, V(2), V(1));
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Erfc(V x) {
  if constexpr (kIsFitted<V>) {
    const V a = AtMost(Abs(x), ByPrecision<V>(10.1, 27.3)), scaled = ScaledErfc(a);
    const auto [n, fraction] = BinadeOfBell(a);
    const V tail = TimesFarPowerOfTwo(MulAdd(scaled, fraction, scaled), n);
    return Select(x < V(0), V(2) - tail, tail);
  } else {
    return ByCLibrary<50>([](auto lane) { return std::erfc(lane); }, x);
  }
}

// erfinv(a) for an a from 0.9966 to 1, given w = -ln(1 - a^2).
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ErfinvInTail(V a, V w) {
  const V s = Sqrt(w) - V(3), fitted = AtMost(s, V(1));
  V y = a * Polynomial(fitted, 2.8329768F, 1.001674F, 0.009440674F, -0.0076206517F, 0.0057307044F,
                       -0.0036814348F, 0.0013668046F, 0.000109731714F, -0.00021316051F);
  if constexpr (std::is_same_v<typename V::Lane, double>) {
    // Only float64 gets beyond the fit, where the function is nearly straight. Each step of
    // Halley's method then triples the number of right digits.
    y = MulAdd(s - fitted, V(1.01), y);
#pragma GCC unroll 1
    for (int steps = 0; steps < 2; ++steps) {
      const auto [n, fraction] = BinadeOfBell(y);
      const V miss = (V(1) - a) * PowerOfTwo(-n) / (V(1) + fraction) - ScaledErfc(y);
      const V step = miss * V(0.886226925452758);
      y = y - step / MulAdd(y, step, V(1));
    }
  }
  return y;
}

// erfinv(a) / a is a smooth function of w, and in the tail of its root.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Erfinv(V x) {
  const V a = Abs(x), w = -LogOfShifted((V(1) - a) * (V(1) + a));
  V y =
      a * Fitted(kHasFloatLanes<V> ? w : w - V(2.5),
                 {0.8862269F, 0.23201482F, 0.011542798F, -0.0023213122F, -0.0001417304F,
                  5.3265354e-05F, 8.865241e-07F, -1.3380276e-06F, 1.5041098e-07F, -5.5498943e-09F},
                 {1.501409351110792,       0.246640276744167,       -0.004177317724382887,
                  -0.0012527079078109066,  0.00021825026433935945,  -4.996079599279791e-06,
                  -3.416619584862394e-06,  4.78725219198754e-07,    1.3416788811913557e-08,
                  -1.0861169521763927e-08, 9.073147838739175e-10,   1.1960729171935375e-10,
                  -3.110795974484731e-11,  9.114669783363668e-13,   5.3717803411669e-13,
                  -7.610626530191807e-14,  -3.177077584174987e-15,  1.8941456297431503e-15,
                  -1.0138086192836234e-16, -2.6645648809770092e-17, 2.538203868845463e-18,
                  1.64533799430872e-19});
  if (const auto in_tail = V(0.9966F) < a; AnyLane<V>(in_tail)) {
    y = Select(in_tail, ErfinvInTail(a, w), y);
  }
  const V outside = Select(a == V(1), V(kInfinity), V(__builtin_nanf("")));
  return CopySign(Select(a < V(1), y, outside), x);
}

}  // namespace opsnn
