// Activations that are a formula on views of their arguments, or a few formulas.
#pragma once

#include "ops/compose.h"
#include "ops/elementwise/activation_parts.h"
#include "ops/elementwise/gated.h"
#include "ops/elementwise/per_channel.h"

namespace opsnn::ops::elementwise {

struct AddRelu {
  static constexpr auto kParams = Params(kX.SafeIfSame(), kY.SafeIfSame(), kAlpha, kOut);
  static constexpr Definition kDefinition = {
      .name = "AddRelu",
      .aten = "_add_relu.Tensor",
      .formula = "out = max(x + alpha * y, 0)",
      .notes = "The operands broadcast. An infinite sum stays infinite.",
      .dtypes = kNumbers};

  // In two steps, so that a sum of integers has wrapped before its sign counts.
  static void Compose(const auto& a, Value x, Value y, Value& out) {
    out = Eval<Relu>(Eval<Add>(x, y, a.scalar("alpha")));
  }
};

struct Glu {
  static constexpr auto kParams = Params(kHalves, kHalvedAxis, kOut);
  static constexpr Definition kDefinition = {
      .name = "Glu",
      .aten = "glu",
      .formula =
          "a, b = the first and the second half of x along dim\n"
          "out  = a * sigmoid(b)"};

  static void Infer(auto& a) { a.Output("out", ShapeOfHalf(a), a.tensor("x").dtype); }

  static void Compose(const auto& a, Value x, Value& out) {
    Eval<SigmoidGate>(Half(a, x, 0), Half(a, x, 1), out);
  }
};

struct GluBackward {
  static constexpr auto kParams = Params(kDy, kHalves, kHalvedAxis, kDx);
  static constexpr Definition kDefinition = {
      .name = "GluBackward",
      .aten = "glu_backward",
      .summary = "The gradient of Glu.",
      .formula = "dx = the halves dy * sigmoid(b) and dy * a * sigmoid'(b)"};

  static void Infer(auto& a) {
    a.ExpectShape("dy", ShapeOfHalf(a));
    a.Output("dx", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static void Compose(const auto& a, Value dy, Value x, Value& dx) {
    Eval<SigmoidGateBackward>(dy, Half(a, x, 0), Half(a, x, 1), Half(a, dx, 0), Half(a, dx, 1));
  }
};

struct LogSigmoidForward {
  static constexpr auto kParams =
      Params(kX.SafeIfSame(), kOut, Output("buffer", "what PyTorch saves for the gradient"));
  static constexpr Definition kDefinition = {
      .name = "LogSigmoidForward",
      .aten = "log_sigmoid_forward",
      .formula =
          "out    = -ln(1 + e^-x)\n"
          "buffer = e^-|x|",
      .notes =
          "The buffer may have shape [0], as torch_npu passes it, and is then left out. Otherwise "
          "it is that of PyTorch's CPU kernel."};

  static void Infer(auto& a) {
    const TensorView &x = a.tensor("x"), &buffer = a.tensor("buffer");
    a.Output("out", x.shape(), x.dtype);
    a.Output("buffer", buffer.rank == 1 && buffer.size == 0 ? Shape{0} : Shape(x.shape()), x.dtype);
  }

  static void Compose(const auto& /*a*/, Value x, Value& out, Value& buffer) {
    buffer.size == 0 ? Eval<LogSigmoid>(x, out) : Eval<LogSigmoidWithTail>(x, out, buffer);
  }
};

struct LogSigmoidBackward {
  static constexpr auto kParams =
      Params(kDy.SafeIfSame(), kX.SafeIfSame(),
             Input("buffer", "that of LogSigmoidForward; not read").Optional().SafeIfSame(), kDx);
  static constexpr Definition kDefinition = {.name = "LogSigmoidBackward",
                                             .aten = "log_sigmoid_backward",
                                             .summary = "The gradient of LogSigmoid.",
                                             .formula = "dx = dy / (1 + e^x)"};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    ExpectBroadcastsTo("dy", a.tensor("dy"), x.shape());
    a.Output("dx", x.shape(), x.dtype);
  }

  static void Compose(const auto& /*a*/, Value dy, Value x, Value /*buffer*/, Value& dx) {
    Eval<LogSigmoidSlope>(dy, x, dx);
  }
};

inline constexpr Param kSlopes = Input("weight", "the slopes below 0");
inline constexpr std::string_view kSlopesNotes =
    "A weight of rank 1 has a slope for each index of axis 1, or one for all. A weight of any "
    "other "
    "rank broadcasts to x.";

inline Value SlopesFor(const Value& x, const Value& weight) {
  return weight.With(AlignedWith(x, 1, weight.argument, weight));
}

struct Prelu {
  static constexpr auto kParams = Params(kX.SafeIfSame(), kSlopes, kOut);
  static constexpr Definition kDefinition = {.name = "Prelu",
                                             .aten = "prelu",
                                             .formula = "out = x > 0 ? x : weight * x",
                                             .notes = kSlopesNotes};

  static void Infer(auto& a) {
    AlignedWith(a.tensor("x"), 1, "weight", a.tensor("weight"));
    a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static void Compose(const auto& /*a*/, Value x, Value weight, Value& out) {
    Eval<ScaledUnlessPositive>(x, x, SlopesFor(x, weight), out);
  }
};

struct PreluBackward {
  static constexpr auto kParams =
      Params(kDy, kX, kSlopes, kDx, Output("dweight", "the gradient of the weight"));
  static constexpr Definition kDefinition = {
      .name = "PreluBackward",
      .summary = "The gradients of Prelu.",
      .formula =
          "dx      = x > 0 ? dy : weight * dy\n"
          "dweight = the sum of (x > 0 ? 0 : x * dy) over the elements that share a slope",
      .notes = kSlopesNotes};

  static void Infer(auto& a) {
    const TensorView &x = a.tensor("x"), &weight = a.tensor("weight");
    a.ExpectShape("dy", x.shape());
    AlignedWith(x, 1, "weight", weight);
    a.Output("dx", x.shape(), x.dtype);
    a.Output("dweight", weight.shape(), weight.dtype);
  }

  static void Compose(const auto& /*a*/, Value dy, Value x, Value weight, Value& dx,
                      Value& dweight) {
    const Value terms = Eval<ProductUnlessPositive>(dy, x), sums = SlopesFor(x, dweight);
    Dims shared{0};
    for (int axis = 0; axis < x.rank; ++axis) {
      if (sums.dims[axis] != x.dims[axis]) shared.bits |= 1U << axis;
    }
    CopyInto(sums, shared.bits != 0 ? SumOver(terms, shared) : terms);
    Eval<ScaledUnlessPositive>(dy, x, SlopesFor(x, weight), dx);
  }
};

}  // namespace opsnn::ops::elementwise
