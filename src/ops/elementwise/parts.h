// Formulas that are not operators themselves, but steps of those in gated.h and rotary.h.
#pragma once

#include "ops/elementwise/activations.h"

namespace opsnn::ops::elementwise {

// SwiGlu on the two halves.
struct SiluGate {
  static constexpr auto kParams = Params(kA, kB, kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "SiluGate"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V a, V b, V& out) {
    out = SiluOf(a) * b;
  }
};

// SwiGluGrad on the two halves.
struct SiluGateBackward {
  static constexpr auto kParams = Params(kDy, kA, kB, Output("da", ""), Output("db", ""));
  static constexpr Definition kDefinition = Pointwise({.name = "SiluGateBackward"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V a, V b, V& da, V& db) {
    const Logistic<V> gate = LogisticAt(a);
    da = dy * (b * MulAdd(a, gate.slope, gate.value));
    db = dy * (a * gate.value);
  }
};

// GeGluV3 on the two halves.
struct GeluGate {
  static constexpr auto kParams = Params(kA, kB, Bool("tanh", ""), kOut, Output("gelu", ""));
  static constexpr Definition kDefinition = Pointwise({.name = "GeluGate"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V a, V b, V& out, V& gelu) {
    gelu = GeluOf(a, c.On("tanh"));
    out = gelu * b;
  }
};

// RotaryPositionEmbedding on the first and second members of the pairs.
struct RotatePairs {
  static constexpr auto kParams =
      Params(kA, kB, Input("cosA", ""), Input("cosB", ""), Input("sinA", ""), Input("sinB", ""),
             Output("outA", ""), Output("outB", ""));
  static constexpr Definition kDefinition = Pointwise({.name = "RotatePairs"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V a, V b, V cos_a, V cos_b, V sin_a,
                                      V sin_b, V& out_a, V& out_b) {
    out_a = NegMulAdd(b, sin_a, a * cos_a);
    out_b = MulAdd(a, sin_b, b * cos_b);
  }
};

using PartFormulas = OperatorList<SiluGate, SiluGateBackward, GeluGate, RotatePairs>;

}  // namespace opsnn::ops::elementwise
