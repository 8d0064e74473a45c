// One element of each optimizer's step, in place, written from its published algorithm. The tests
// and the benchmarks both check against these. Real is double, or a type that also tracks errors.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>

namespace opsnn::reference {

inline double Sqrt(double x) { return std::sqrt(x); }
inline double Max(double x, double y) { return std::max(x, y); }

template <class Real>
void AdamApplyOneWithDecay(Real g, Real& v, Real& m, Real& w, Real lr, Real beta1, Real rest1,
                           Real beta2, Real rest2, Real decay, Real eps) {
  v = g * g * rest2 + v * beta2;
  m = m * beta1 + g * rest1;
  w = w - (m / (Sqrt(v) + eps) + w * decay) * lr;
}

template <class Real>
void CenteredRMSProp(Real& w, Real& mg, Real& ms, Real& mom, Real lr, Real rho, Real momentum,
                     Real eps, Real g) {
  mg = rho * mg + (Real{1} - rho) * g;
  ms = rho * ms + (Real{1} - rho) * g * g;
  mom = momentum * mom + lr * g / Sqrt(Max(ms - mg * mg, Real{0}) + eps);
  w = w - mom;
}

template <class Real>
void Adadelta(Real& w, Real& accum, Real& accum_update, Real lr, Real rho, Real eps, Real g) {
  accum = rho * accum + (Real{1} - rho) * g * g;
  const Real update = Sqrt(accum_update + eps) / Sqrt(accum + eps) * g;
  accum_update = rho * accum_update + (Real{1} - rho) * update * update;
  w = w - lr * update;
}

struct AdamSettings {
  double lr, beta1, beta2, decay, eps;
};

// Step t, from 1. `v_max` is null without AMSGrad, and `real` makes a Real of a coefficient.
template <class Real, class Convert = std::identity>
void Adam(Real& w, Real g, Real& m, Real& v, const AdamSettings& s, double t, Real* v_max = nullptr,
          Convert real = {}) {
  if (s.decay != 0) g = g + real(s.decay) * w;  // As in PyTorch, an infinite weight stays out of g.
  m = real(s.beta1) * m + real(1 - s.beta1) * g;
  v = real(s.beta2) * v + real(1 - s.beta2) * g * g;
  if (v_max != nullptr) *v_max = Max(*v_max, v);
  const Real mean = m / real(1 - std::pow(s.beta1, t));
  const Real square = (v_max != nullptr ? *v_max : v) / real(1 - std::pow(s.beta2, t));
  w = w - real(s.lr) * mean / (Sqrt(square) + real(s.eps));
}

}  // namespace opsnn::reference
