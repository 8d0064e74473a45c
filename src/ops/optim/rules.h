// The mathematics that several optimizer operators share. `c` is the operator's Context, which
// must have the coefficients and parameters named here.
#pragma once

#include <cmath>

#include "engine/formula.h"
#include "math/functions.h"

namespace opsnn::ops {

// Unscales g in place, and returns the gradient to descend.
template <class V>
OPSNN_HOST_DEVICE V Descent(const auto& c, V& g) {
  if (c.On("gradScaleOptional")) g = g / c.scale;
  return c.On("maximize") ? -g : g;
}

// A decay of 0 adds nothing, even to an infinite weight.
template <class V>
OPSNN_HOST_DEVICE V WithL2Penalty(const auto& c, V h, V p) {
  return c.On("weightDecay") ? MulAdd(c.decay, p, h) : h;
}

// Rounding can take it below zero on a steady gradient.
template <class V>
OPSNN_HOST_DEVICE V ClampedVariance(V mean_square, V mean) {
  return Max(V(0), NegMulAdd(mean, mean, mean_square));
}

template <class V>
OPSNN_HOST_DEVICE void AdadeltaUpdate(const auto& c, V h, V& p, V& square_avg, V& acc_delta) {
  square_avg = BlendSquare(c.rho, square_avg, c.rest, h);
  const V delta = Sqrt(acc_delta + c.eps) * OverSqrt(h, square_avg + c.eps);
  p = NegMulAdd(c.lr, delta, p);
  acc_delta = BlendSquare(c.rho, acc_delta, c.rest, delta);
}

template <class T>
struct AdamCoefficients {
  T scale, decay, beta1, rest1, beta2, rest2, root_correction, eps, step_size;
  T shrink;  // What decoupled decay multiplies the weight by.
};

// `t` counts this update too.
OPSNN_HOST_DEVICE AdamCoefficients<double> PrepareAdam(const auto& n, double t,
                                                       double decoupled_decay = 0) {
  return {.scale = n["gradScaleOptional"],
          .decay = n["weightDecay"],
          .beta1 = n["beta1"],
          .rest1 = 1 - n["beta1"],
          .beta2 = n["beta2"],
          .rest2 = 1 - n["beta2"],
          .root_correction = 1 / std::sqrt(1 - std::pow(n["beta2"], t)),
          .eps = n["eps"],
          .step_size = n["lr"] / (1 - std::pow(n["beta1"], t)),
          .shrink = 1 - n["lr"] * decoupled_decay};
}

template <class V>
OPSNN_HOST_DEVICE void AdamUpdate(const auto& c, V h, V& p, V& m, V& v, V& v_max) {
  m = Blend(c.beta1, m, c.rest1, h);
  v = BlendSquare(c.beta2, v, c.rest2, h);
  v_max = c.On("amsgrad") ? Max(v_max, v) : v;
  p = NegMulAdd(c.step_size, m / MulAdd(Sqrt(v_max), c.root_correction, c.eps), p);
}

}  // namespace opsnn::ops
