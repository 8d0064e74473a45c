// The standard normal distribution, which Gelu is made of. Templates and plain data only: compiled
// per instruction set.
#pragma once

#include "math/elementary.h"

namespace opsnn {

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Erf(V x) {
  if constexpr (std::is_same_v<typename V::Lane, double>) {
    return MapLanes([](double lane) { return std::erf(lane); }, x);
  } else {
    // Beyond 4 the result rounds to 1.
    const V a = AtMost(Abs(x), V(4));
    const V rest = Polynomial(a * a, 0.12837917F, -0.37612626F, 0.11283579F, -0.026853347F,
                              0.005187162F, -0.0007997853F, 7.806903e-05F);
    const V log_of_tail = Polynomial(a - V(1), -1.8496056F, -2.6389635F, -0.8431621F, -0.041306645F,
                                     0.009531287F, -0.0015403708F, 0.00010581269F);
    const V far = V(1) - ExpOfBounded(log_of_tail);
    return Select(a < V(1), MulAdd(x, rest, x), Select(x < V(0), -far, far));
  }
}

// How far `rounded`, which is x * x, lies above the exact square.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ExcessOfSquare(V x, V rounded) {
#ifdef OPSNN_NO_FUSED_MULTIPLY_ADD
  using U = typename V::Bits;
  const V high = BitCast<V>(BitCast<U>(x) & U(0xfffff000));  // Its square is exact.
  return rounded - high * high - (x - high) * (x + high);
#else
  return NegMulAdd(x, x, rounded);
#endif
}

// The standard normal distribution at one point.
template <class V>
struct Normal {
  V density;
  V cumulative;  // (1 + erf(x / sqrt(2))) / 2, with a small relative error in the lower tail too.
};

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline Normal<V> NormalAt(V x) {
  const V scale(0.3989422804014327);
  if constexpr (kHasFloatLanes<V>) {
    const V a = AtMost(Abs(x), V(15)), square = a * a;
    // The exponential would magnify the rounding of that product.
    const V rough = ExpOfBounded(square * V(-0.5F));
    const V bell = MulAdd(ExcessOfSquare(a, square) * V(0.5F), rough, rough);
    const V t = V(3) / (V(3) + a);
    const V tail = bell * t *
                   Polynomial(t, 0.13295645F, 0.13354649F, 0.11263553F, 0.11901772F, -0.051158603F,
                              0.21561445F, -0.2682498F, 0.12808192F, -0.022444114F);
    return {scale * bell, Select(x < V(0), tail, V(1) - tail)};
  } else {
    const auto complement = [](auto lane) {
      using std::erfc;
      return erfc(lane);
    };
    return {scale * Exp(V(-0.5) * x * x),
            V(0.5) * MapLanes(complement, x * V(-0.7071067811865476))};
  }
}

// Polynomials for the 32 eighths from 0 to 4: coefficient k of piece i, about its middle, is
// terms[k][i].
struct Pieces {
  static constexpr int kDegree = 5;
  alignas(64) float terms[kDegree + 1][32];
};

// The Taylor series of Q(a) - weight * a * phi(a), where Q is the upper tail and phi the density.
constexpr Pieces TailPieces(int weight) {
  Pieces pieces{};
  for (int i = 0; i < 32; ++i) {
    const double a = (i + 0.5) / 8;
    // Two series of positive terms: e^(a^2 / 2), and (1/2 - Q) / phi.
    double growth = 0, ratio = 0, even = 1, odd = a;
    for (int n = 1; n < 70; even *= a * a / (2 * n), odd *= a * a / (2 * n + 1), ++n) {
      growth += even;
      ratio += odd;
    }
    // phi' = -a phi gives each coefficient of the density from the two before it.
    double before = 0, density = 0.3989422804014327 / growth, tail = 0.5 - density * ratio;
    for (int k = 0; k <= Pieces::kDegree; ++k) {
      const double moment = a * density + before;
      pieces.terms[k][i] = static_cast<float>(tail - weight * moment);
      tail = -density / (k + 1);
      before = density;
      density = -moment / (k + 1);
    }
  }
  return pieces;
}

template <int kWeight, class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V NormalGateAnywhere(V x) {
  const Normal<V> normal = NormalAt(x);
  if constexpr (kWeight == 0) return normal.cumulative;
  return MulAdd(AtMost(AtLeast(x, V(-40)), V(40)), normal.density, normal.cumulative);
}

// Phi(x) + kWeight * x * phi(x): Gelu's gate for 0, and its slope for 1.
template <int kWeight, class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V NormalGate(V x) {
  // Where 32 floats fit in two registers, looking up a polynomial takes half the instructions.
  if constexpr (requires(const float* table) { LookUp32(table, x); }) {
    static constexpr Pieces kPieces = TailPieces(kWeight);
    const V a = Abs(x), rounder(kRounder / 8), from_middle = a - V(1.0F / 16);
    const V piece = from_middle + rounder, offset = from_middle - (piece - rounder);
    V tail = LookUp32(kPieces.terms[Pieces::kDegree], piece);
#pragma GCC unroll 8
    for (int k = Pieces::kDegree - 1; k >= 0; --k) {
      tail = MulAdd(tail, offset, LookUp32(kPieces.terms[k], piece));
    }
    const V near = Select(x < V(0), tail, V(1) - tail);
    const auto far = V(3.999F) < a;
    return __builtin_expect(AnyLane<V>(far), 0) ? Select(far, NormalGateAnywhere<kWeight>(x), near)
                                                : near;
  } else {
    return NormalGateAnywhere<kWeight>(x);
  }
}

}  // namespace opsnn
