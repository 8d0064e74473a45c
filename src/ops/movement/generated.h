// Operators whose values follow from an element's row-major number.
#pragma once

#include <cmath>

#include "engine/generate.h"
#include "ops/movement/params.h"

namespace opsnn::ops::movement {

struct Arange {
  static constexpr auto kParams =
      Params(Number("start", "the first value").In(kFinite),
             Number("end", "the value to stop before").In(kFinite),
             Number("step", "the distance between values").In(kFinite).Default(1), kOut);
  static constexpr Definition kDefinition = {
      .name = "Arange",
      .aten = "arange.start_step",
      .summary = "torch.arange, in the dtype of out.",
      .formula = "out[i] = start + i * step, for i below ceil((end - start) / step)",
      .notes =
          "Works in int64 if start and step are integers and out is not floating-point, otherwise "
          "in float64, and converts as Cast does. If step is an fp32 scalar, out may also have "
          "the length that fp32 arithmetic gives. out may have any shape with as many elements, "
          "and is filled in row-major order. The dtype of out must hold every value.",
      .dtypes = kNumbers};

  static bool IsWhole(DType dtype) { return !IsFloat(dtype) && dtype != kUint64; }

  static void Infer(auto& a) {
    const bool whole =
        IsWhole(a.dtype("start")) && IsWhole(a.dtype("end")) && IsWhole(a.dtype("step"));
    const double start = a.number("start"), end = a.number("end"), step = a.number("step");
    const __int128 exact_span = __int128{a.integer("end")} - a.integer("start");
    const double span = whole ? static_cast<double>(exact_span) : end - start;
    if (step == 0 || (span != 0 && (span < 0) != (step < 0))) {
      Refuse("step: expected one that leads from ", start, " to ", end, ", given ", step);
    }
    if (span / step > static_cast<double>(kMaxExtentBytes)) {
      Refuse("step: expected one that gives at most 2^58 values, given ", step);
    }
    auto length = static_cast<int64_t>(std::ceil(span / step));
    if (whole && span != 0) {
      length = static_cast<int64_t>((exact_span - (step < 0 ? -1 : 1)) / a.integer("step")) + 1;
    }
    const TensorView& out = a.tensor("out");
    if (a.dtype("step") == kFloat32 && out.rank > 0) {
      const float rough =
          (static_cast<float>(end) - static_cast<float>(start)) / static_cast<float>(step);
      if (static_cast<double>(out.size) == std::ceil(rough)) length = out.size;
    }
    a.OutputOfAnyShape("out", {length}, whole ? kInt64 : kFloat32);
    if (length == 0) return;
    for (const int64_t i : {int64_t{0}, length - 1}) {
      const double value = start + static_cast<double>(i) * step;
      // Whole values lie between start and end, and so within int64.
      if ((whole && out.dtype == kInt64) ||
          Fits(out.dtype, {.number = value, .scalar_dtype = kFloat64}))
        continue;
      Refuse("out: expected a dtype that holds ", value, ", given ", out.dtype);
    }
  }

  static GenerateProblem Lower(const auto& a) {
    const TensorView& out = a.tensor("out");
    if (!IsFloat(out.dtype) && IsWhole(a.dtype("start")) && IsWhole(a.dtype("step"))) {
      return {out, GenerateProblem::Ramp<int64_t>{a.integer("start"), a.integer("step")}};
    }
    return {out, GenerateProblem::Ramp<double>{a.number("start"), a.number("step")}};
  }
};

inline constexpr Param kDrawn = Overwritten("x", "the tensor to fill");
inline constexpr Param kSeed = Int("seed", "the key of the random stream").Default(0);
inline constexpr Param kOffset =
    Int("offset", "any other value gives an independent stream").Default(0);
inline constexpr Param kDropChance = Double("p", "the probability of dropping").In(kUpToOne);

// From the parameter "seed" and those that follow it: an offset, and after two tensors a further
// one.
inline RandomSource SourceOf(const Call& call) {
  const int p = IndexOf(call.op->params, "seed");
  const auto number = [&](int q) { return static_cast<uint64_t>(call.arguments[q].integer); };
  if (!call.param(p).is_tensor()) return {{number(p), number(p + 1)}};
  return {{0, number(p + 2)}, &call.tensor(p, 0), &call.tensor(p + 1, 0)};
}

constexpr double LargestOf(DType dtype) {
  if (dtype == kFloat64) return DBL_MAX;
  return dtype == kFloat32 ? FLT_MAX : dtype == kFloat16 ? 65504 : 0x1.fep127;
}

struct InplaceUniform {
  static constexpr auto kParams =
      Params(kDrawn, Double("from", "the least value").In(kFinite).Default(0),
             Double("to", "the bound above").In(kFinite).Default(1), kSeed, kOffset);
  static constexpr Definition kDefinition = {
      .name = "InplaceUniform",
      .summary = "Tensor.uniform_.",
      .formula = "x' is uniform in [from, to)",
      .notes =
          "Draws 24 bits per element from Philox 4x32-10, or 53 for float64. The values depend on "
          "seed, offset and the element's row-major number alone, and are not PyTorch's. Rounding "
          "never takes one out of the range, unless the dtype has no value in it."};

  static void Infer(auto& a) {
    const double from = a.number("from"), to = a.number("to");
    const DType dtype = a.tensor("x").dtype;
    if (to < from) Refuse("to: expected at least from, which is ", from, ", given ", to);
    if (std::max({-from, to, to - from}) > LargestOf(dtype)) {
      Refuse("from, to: expected ends and a width that fit ", dtype, ", given ", from, " and ", to);
    }
  }

  static GenerateProblem Lower(const auto& a) {
    return {a.tensor("x"), GenerateProblem::Uniform{a.number("from"), a.number("to")},
            SourceOf(a.call())};
  }
};

struct InplaceNormal {
  static constexpr auto kParams =
      Params(kDrawn, Float("mean", "the mean").In(kFinite).Default(0),
             Float("std", "the standard deviation").In(kNonNegative).Default(1), kSeed, kOffset);
  static constexpr Definition kDefinition = {
      .name = "InplaceNormal",
      .summary = "Tensor.normal_.",
      .formula = "x' = mean + std * a standard normal value",
      .notes =
          "The Box-Muller transform of Philox 4x32-10, which reaches 6.6 deviations, or 8.5 for "
          "float64. The values depend on seed, offset and the element's row-major number, and are "
          "not PyTorch's. Their last bits may differ between instruction sets."};

  static void Infer(auto& /*a*/) {}
  static GenerateProblem Lower(const auto& a) {
    return {a.tensor("x"), GenerateProblem::Gaussian{a.number("mean"), a.number("std")},
            SourceOf(a.call())};
  }
};

constexpr int64_t MaskBytesFor(int64_t elements) { return CeilDiv(elements, 128) * 16; }

struct DropoutGenMask {
  static constexpr auto kParams =
      Params(IntArray("shape", "that of the tensor to drop from"), kDropChance, kSeed, kOffset,
             Output("mask", "a bit per element, in ceil(n / 128) * 16 bytes"));
  static constexpr Definition kDefinition = {
      .name = "DropoutGenMask",
      .summary = "Draws the mask that DropoutDoMask applies.",
      .formula = "each bit is 0 with probability p",
      .notes =
          "Element i, in row-major order, has bit i mod 8 of byte i / 8. The bits after the last "
          "element are 0. p is rounded down to a multiple of 2^-32.",
      .dtypes = {kUint8}};

  static void Infer(auto& a) {
    a.ExpectLength("shape", 0, kMaxRank);
    a.ExpectRange("shape", 0);
    a.OutputOfAnyShape("mask", {MaskBytesFor(DenseView(kUint8, a.integers("shape")).size)}, kUint8);
  }

  static GenerateProblem Lower(const auto& a) {
    const int64_t count = DenseView(kUint8, a.integers("shape")).size;
    return {a.tensor("mask"), GenerateProblem::Bits{a.number("p"), count}, SourceOf(a.call())};
  }
};

struct DropoutDoMask {
  static constexpr auto kParams =
      Params(Input("x", "the values, or their gradient").SafeIfSame(),
             Input("mask", "from DropoutGenMask").Of({kUint8}), kDropChance, kOut);
  static constexpr Definition kDefinition = {
      .name = "DropoutDoMask",
      .summary = "Dropout with a given mask, forward or backward.",
      .formula = "out = x * bit / (1 - p)",
      .notes = "With p = 1 the factor is 0. As in PyTorch, a dropped NaN or infinity gives NaN."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectCount("mask", MaskBytesFor(x.size));
    a.Output("out", x.shape(), x.dtype);
  }

  static DropoutProblem Lower(const auto& a) {
    const double kept = 1 - a.number("p");
    return {a.tensor("x"), a.tensor("mask"), a.tensor("out"), kept > 0 ? 1 / kept : 0};
  }
};

struct KeepMask {
  static constexpr auto kParams =
      Params(Input("seed", "one element: the key of the random stream").Of({kInt64}),
             IntArray("shape", "that of the mask"), kDropChance,
             Output("mask", "true for the elements to keep"));
  static constexpr Definition kDefinition = {
      .name = "KeepMask",
      .prefix = "opsnn",
      .summary = "Draws a boolean mask for dropout, from a seed that is held in a tensor.",
      .formula = "each element is true with probability 1 - p",
      .notes =
          "The seed is read in phase 2, so one graph can give a fresh mask at each run. An element "
          "depends on the seed, on p and on its row-major number alone. p is rounded down to a "
          "multiple of 2^-40.",
      .dtypes = {kBool}};

  static void Infer(auto& a) {
    a.ExpectCount("seed", 1);
    a.ExpectLength("shape", 0, kMaxRank);
    a.ExpectRange("shape", 0);
    a.Output("mask", a.integers("shape"), kBool);
  }

  static KeepMaskProblem Lower(const auto& a) {
    return {{.seed = &a.tensor("seed")}, a.tensor("mask"), a.number("p"), 1};
  }
};

}  // namespace opsnn::ops::movement
