// Gated linear units: one half of a tensor, activated, times the other half.
#pragma once

#include "ops/catalog.h"
#include "ops/elementwise/parts.h"

namespace opsnn::ops::elementwise {

inline constexpr Param kHalves = Input("x", "both halves").SafeIfSame();
inline constexpr Param kHalvedAxis = Int("dim", "the axis that is halved").Default(-1);

// Half number 0 or 1 of a tensor that is shaped like x.
auto Half(const auto& a, const auto& tensor, int which) {
  const int axis = a.axis("dim", tensor.rank);
  return Sliced(tensor, axis, which * (tensor.dims[axis] / 2), tensor.dims[axis] / 2);
}

Shape ShapeOfHalf(const auto& a) {
  a.ExpectRank("x", 1);
  const TensorView& x = a.tensor("x");
  const int axis = a.axis("dim", x.rank);
  if (x.dims[axis] % 2 != 0) {
    Refuse("x: expected an even size along axis ", axis, ", given shape ", x.shape());
  }
  return Half(a, x, 0).shape();
}

struct SwiGlu {
  static constexpr auto kParams = Params(kHalves, kHalvedAxis, kOut);
  static constexpr Definition kDefinition = {
      .name = "SwiGlu",
      .summary = "A gated linear unit with Silu.",
      .formula =
          "a, b = the first and the second half of x along dim\n"
          "out  = silu(a) * b"};

  static void Infer(auto& a) { a.Output("out", ShapeOfHalf(a), a.tensor("x").dtype); }

  static void Compose(const auto& a, Value x, Value& out) {
    Eval<SiluGate>(Half(a, x, 0), Half(a, x, 1), out);
  }
};

struct SwiGluGrad {
  static constexpr auto kParams = Params(kDy, kHalves, kHalvedAxis, kDx);
  static constexpr Definition kDefinition = {
      .name = "SwiGluGrad",
      .summary = "The gradient of SwiGlu.",
      .formula = "dx = the halves dy * b * silu'(a) and dy * silu(a)"};

  static void Infer(auto& a) {
    a.ExpectShape("dy", ShapeOfHalf(a));
    a.Output("dx", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static void Compose(const auto& a, Value dy, Value x, Value& dx) {
    Eval<SiluGateBackward>(dy, Half(a, x, 0), Half(a, x, 1), Half(a, dx, 0), Half(a, dx, 1));
  }
};

struct GeGluV3 {
  static constexpr auto kParams =
      Params(kHalves, kHalvedAxis,
             Int("approximate", "Gelu's form").In({0, 1, "0 (tanh) or 1 (erf)"}).Default(1),
             Bool("activateLeft", "activate the first half, not the second"), kOut,
             Output("geluOut", "the activated half"));
  static constexpr Definition kDefinition = {
      .name = "GeGluV3",
      .header = "aclnn_geglu.h",
      .summary = "A gated linear unit with Gelu.",
      .formula =
          "geluOut = gelu(one half of x along dim)\n"
          "out     = geluOut * the other half",
      .notes =
          "The forms are numbered as llama.cpp has them, the reverse of GeluV2. In a process that "
          "has loaded torch_npu, the aclnn entry point takes that client's numbers: 0 for erf and "
          "1 for tanh."};

  static void Infer(auto& a) {
    a.Output("out", ShapeOfHalf(a), a.tensor("x").dtype);
    a.Output("geluOut", a.tensor("out").shape(), a.tensor("x").dtype);
  }

  static void Compose(const auto& a, Value x, Value& out, Value& gelu) {
    const int activated = a.on("activateLeft") ? 0 : 1;
    Eval<GeluGate>(Half(a, x, activated), Half(a, x, 1 - activated), !a.on("approximate"), out,
                   gelu);
  }
};

}  // namespace opsnn::ops::elementwise
