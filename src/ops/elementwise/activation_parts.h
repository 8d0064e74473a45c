// Formulas that are not operators themselves, but steps of those in composed_activations.h.
#pragma once

#include "ops/elementwise/kinked_activations.h"
#include "ops/elementwise/smooth_activations.h"

namespace opsnn::ops::elementwise {

// Glu on the two halves.
struct SigmoidGate {
  static constexpr auto kParams = Params(kA, kB, kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "SigmoidGate"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V a, V b, V& out) {
    out = a / OnePlusExp(-b);
  }
};

// GluBackward on the two halves.
struct SigmoidGateBackward {
  static constexpr auto kParams = Params(kDy, kA, kB, Output("da", ""), Output("db", ""));
  static constexpr Definition kDefinition = Pointwise({.name = "SigmoidGateBackward"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V a, V b, V& da, V& db) {
    const Logistic<V> gate = LogisticAt(b);
    da = dy * gate.value;
    db = dy * (a * gate.slope);
  }
};

struct LogSigmoidWithTail {
  static constexpr auto kParams = Params(kX, kOut, Output("tail", ""));
  static constexpr Definition kDefinition = Pointwise({.name = "LogSigmoidWithTail"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out, V& tail) {
    out = LogSigmoidAt(x, tail);
  }
};

// LogSigmoidBackward without its buffer.
struct LogSigmoidSlope {
  static constexpr auto kParams = kBackward;
  static constexpr Definition kDefinition = Pointwise({.name = "LogSigmoidSlope"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V x, V& dx) {
    dx = dy / OnePlusExp(x);
  }
};

// Prelu where a is x, and its gradient where a is dy.
struct ScaledUnlessPositive {
  static constexpr auto kParams = Params(kA, kX, Input("slope", ""), kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "ScaledUnlessPositive"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V a, V x, V slope, V& out) {
    out = Select(V(0) < x, a, slope * a);
  }
};

// The terms of the gradient of Prelu's weight.
struct ProductUnlessPositive {
  static constexpr auto kParams = kBackward;
  static constexpr Definition kDefinition = Pointwise({.name = "ProductUnlessPositive"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V x, V& out) {
    out = Select(V(0) < x, V(0), dy * x);
  }
};

using ActivationParts = OperatorList<SigmoidGate, SigmoidGateBackward, LogSigmoidWithTail,
                                     LogSigmoidSlope, ScaledUnlessPositive, ProductUnlessPositive>;
// Three short lists are compiled as one, since each file takes a second to start.
using FurtherActivationFormulas =
    decltype(KinkedActivations() + SmoothActivations() + ActivationParts());

}  // namespace opsnn::ops::elementwise
