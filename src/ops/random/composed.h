// Random operators with tensors as operands: a fill, and then a formula.
#pragma once

#include "ops/elementwise/activations.h"
#include "ops/random/fills.h"
#include "ops/range_check.h"

namespace opsnn::ops::random {

inline constexpr Param kResult = Output("out", "the result");

// A temporary that a fill has drawn from the call's stream. `a` and `b` are the fill's numbers.
template <class Held>
Value Drawn(const Call& call, const Value& kin, DType dtype, const Shape& shape, double a,
            double b) {
  const RandomSource source = SourceOf(call);
  const Value x = Temporary(kin, AtLeastFloat32(dtype), shape);
  const auto offset = static_cast<int64_t>(source.fixed.offset);
  if (source.seed != nullptr) {
    return Eval<Held>(x, a, b, x.With(*source.seed), x.With(*source.offset), offset);
  }
  return Eval<typename Held::Plain>(x, a, b, static_cast<int64_t>(source.fixed.seed), offset);
}

struct InplaceBernoulliTensor {
  static constexpr auto kParams = Params(
      kDrawn, Input("p", "the probability of a 1, broadcast to x").Of(kFloats), kSeed, kOffset);
  static constexpr Definition kDefinition = {
      .name = "InplaceBernoulliTensor",
      .summary = "Tensor.bernoulli_ with a tensor.",
      .formula = "x' = u < p ? 1 : 0, where u is uniform in [0, 1)",
      .notes =
          "u is what InplaceUniform draws: 24 bits, or 53 for a float64 p. A p outside [0, 1] is "
          "refused before anything is written.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { ExpectBroadcastsTo("p", a.tensor("p"), a.tensor("x").shape()); }

  static void Compose(const auto& a, Value& x, Value p, const auto&... /*seed and offset*/) {
    const Value chance = CheckedUpTo(p, 1);
    const Value u = Drawn<InplaceUniformTensor>(a.call(), x, p.dtype, x.shape(), 0, 1);
    Eval<elementwise::LtTensor>(u, chance, x);
  }
};

struct InplaceSeededBernoulli : HeldSeedForm<InplaceBernoulliTensor> {
  static constexpr Definition kDefinition = Held("InplaceSeededBernoulli", "opsnn");
};

inline constexpr Param kMeans = Input("mean", "the means");
inline constexpr Param kDeviations = Input("std", "the standard deviations");

constexpr Definition NormalNamed(std::string_view name, std::string_view summary) {
  return {.name = name,
          .summary = summary,
          .formula = "out = mean + std * a standard normal value",
          .notes =
              "The standard values are those of InplaceNormal. A deviation that is negative or NaN "
              "is refused before anything is written."};
}

struct NormalTensorFloat {
  static constexpr auto kParams = Params(kMeans, kDeviation.Default(1), kSeed, kOffset, kResult);
  static constexpr Definition kDefinition =
      NormalNamed("NormalTensorFloat", "torch.normal with a tensor of means.");

  static void Infer(auto& a) { a.Output("out", a.tensor("mean").shape(), a.tensor("mean").dtype); }
  static void Compose(const auto& a, Value mean, Value& out) {
    out = mean +
          Drawn<InplaceNormalTensor>(a.call(), mean, out.dtype, mean.shape(), 0, a.number("std"));
  }
};

struct NormalFloatTensor {
  static constexpr auto kParams = Params(kMean, kDeviations, kSeed, kOffset, kResult);
  static constexpr Definition kDefinition =
      NormalNamed("NormalFloatTensor", "torch.normal with a tensor of deviations.");

  static void Infer(auto& a) { a.Output("out", a.tensor("std").shape(), a.tensor("std").dtype); }
  static void Compose(const auto& a, Value deviation, Value& out) {
    const Value z = Drawn<InplaceNormalTensor>(a.call(), out, out.dtype, deviation.shape(), 0, 1);
    out = CheckedUpTo(deviation, kInfinity) * z + a.number("mean");
  }
};

struct NormalTensorTensor {
  static constexpr auto kParams = Params(kMeans, kDeviations, kSeed, kOffset, kResult);
  static constexpr Definition kDefinition =
      NormalNamed("NormalTensorTensor", "torch.normal with two tensors, which broadcast.");

  static void Infer(auto& a) {
    const TensorView &mean = a.tensor("mean"), &deviation = a.tensor("std");
    a.Output("out", BroadcastShape(mean, "std", deviation), Promote(mean.dtype, deviation.dtype));
  }
  static void Compose(const auto& a, Value mean, Value deviation, Value& out) {
    const Shape shape = BroadcastShape(mean, "std", deviation);
    const Value z = Drawn<InplaceNormalTensor>(a.call(), out, out.dtype, shape, 0, 1);
    out = Eval<elementwise::Addcmul>(mean, CheckedUpTo(deviation, kInfinity), z);
  }
};

struct SeededNormal : HeldSeedForm<NormalTensorTensor> {
  static constexpr Definition kDefinition = Held("SeededNormal", "opsnn");

  static void Compose(const auto& a, Value mean, Value deviation, Value /*seed*/, Value /*offset*/,
                      Value& out) {
    Plain::Compose(a, mean, deviation, out);
  }
};

struct RReluWithNoise {
  static constexpr auto kParams =
      Params(Input("x", "the operand"),
             InPlace("noise", "the slope of each element").WrittenIf("training"),
             Number("lower", "the least slope").In(kFinite).Default(0.125),
             Number("upper", "the bound above the slopes").In(kFinite).Default(1.0 / 3),
             Bool("training", "whether the slopes are random"), kSeed, kOffset, kResult);
  static constexpr Definition kDefinition = {
      .name = "RReluWithNoise",
      .summary = "A leaky Relu with random slopes, as ATen's rrelu_with_noise.",
      .formula = "noise' = x <= 0 ? a uniform value in [lower, upper) : 1\nout    = x * noise'",
      .notes =
          "Without training the slope is (lower + upper) / 2, and noise is left as it is. The "
          "slopes are those of InplaceUniform."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const double lower = a.number("lower"), upper = a.number("upper");
    if (upper < lower || std::max({-lower, upper, upper - lower}) > FLT_MAX) {
      Refuse("upper: expected at least lower, which is ", lower,
             ", and a range that fits float32, given ", upper);
    }
    if (a.on("training")) a.ExpectShape("noise", x.shape());
    a.Output("out", x.shape(), x.dtype);
  }

  static void Compose(const auto& a, Value x, Value& noise, Value& out) {
    const double lower = a.number("lower"), upper = a.number("upper");
    if (!a.on("training")) {
      out = Eval<elementwise::LeakyRelu>(x, (lower + upper) / 2);
      return;
    }
    const Value slopes = Drawn<InplaceUniformTensor>(a.call(), x, x.dtype, x.shape(), lower, upper);
    const Value one = Fill(Temporary(x, slopes.dtype, {}), 1.0);
    const Value chosen = Where(Eval<elementwise::LeScalar>(x, 0.0), slopes, one);
    noise = Reshaping(chosen, noise.shape());
    out = x * chosen;
  }
};

struct DropoutV3 {
  static constexpr auto kParams =
      Params(Input("x", "the values").SafeIfSame(),
             Input("noiseShape", "must be null: no client shows its meaning").Of(kReals).Optional(),
             movement::kDropChance.Default(0.5), kSeed, kOffset, kResult,
             movement::DropoutGenMask::kParams.back().Of({kUint8}));
  static constexpr Definition kDefinition = {
      .name = "DropoutV3",
      .summary = "DropoutGenMask and DropoutDoMask in one call, with their values.",
      .formula = "out = x * bit / (1 - p), where each bit of the mask is 0 with probability p"};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    if (a.on("noiseShape")) Refuse("noiseShape: expected null, given a tensor");
    a.Output("out", x.shape(), x.dtype);
    a.OutputOfAnyShape("mask", {movement::MaskBytesFor(x.size)}, kUint8);
  }

  static void Compose(const auto& a, Value x, Value /*noise_shape*/, Value& out, Value& mask) {
    Eval<movement::DropoutGenMask>(x.shape(), a.number("p"), a.integer("seed"), a.integer("offset"),
                                   mask);
    Eval<movement::DropoutDoMask>(x, mask, a.number("p"), out);
  }
};

struct DropoutV3Tensor : HeldSeedForm<DropoutV3> {
  static constexpr Definition kDefinition = Held("DropoutV3Tensor");

  static void Compose(const auto& a, Value x, Value /*noise_shape*/, Value seed, Value offset,
                      Value& out, Value& mask) {
    Eval<DropoutGenMaskV2Tensor>(x.shape(), a.number("p"), seed, offset, a.integer("furtherOffset"),
                                 kDefault, mask);
    Eval<movement::DropoutDoMask>(x, mask, a.number("p"), out);
  }
};

struct DropoutV3Grad {
  static constexpr auto kParams = Params(Input("dy", "the gradient of the result").SafeIfSame(),
                                         Input("mask", "from DropoutV3").Of({kUint8}),
                                         Double("scale", "1 / (1 - p)").In(kNonNegative).Default(2),
                                         Output("dx", "the gradient of x"));
  static constexpr Definition kDefinition = {
      .name = "DropoutV3Grad",
      .summary = "The gradient of DropoutV3.",
      .formula = "dx = dy * bit * scale",
      .notes = "As in PyTorch, a dropped NaN or infinity gives NaN."};

  static void Infer(auto& a) {
    const TensorView& dy = a.tensor("dy");
    a.ExpectCount("mask", movement::MaskBytesFor(dy.size));
    a.Output("dx", dy.shape(), dy.dtype);
  }

  static DropoutProblem Lower(const auto& a) {
    return {a.tensor("dy"), a.tensor("mask"), a.tensor("dx"), a.number("scale")};
  }
};

struct MaskedScale {
  static constexpr auto kParams =
      Params(Input("x", "the values").SafeIfSame(),
             Input("mask", "1 to keep a value, and 0 to drop it").Of(kNumbersAndBool),
             Double("scale", "multiplies what is kept").Default(1), kResult);
  static constexpr Definition kDefinition = {
      .name = "MaskedScale",
      .summary = "Dropout with a mask of one number for each element, as torch._masked_scale.",
      .formula = "out = x * mask * scale",
      .notes = "mask broadcasts to x."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    ExpectBroadcastsTo("mask", a.tensor("mask"), x.shape());
    a.Output("out", x.shape(), x.dtype);
  }

  static void Compose(const auto& a, Value x, Value mask, Value& out) {
    out = x * mask * a.number("scale");
  }
};

}  // namespace opsnn::ops::random
