// Evenly spaced values that include their end.
#pragma once

#include <cmath>

#include "engine/generate.h"
#include "engine/spacing.h"
#include "ops/movement/params.h"

namespace opsnn::ops::movement {

inline constexpr Param kSpacingStart = Number("start", "the first value").In(kFinite);
inline constexpr Param kSpacingEnd = Number("end", "the last value").In(kFinite);
inline constexpr Param kSpacingSteps = Int("steps", "the number of values");

void ExpectEndsToFit(const auto& a) {
  ExpectToFit(a.tensor("out").dtype, {kSpacingStart}, a.scalar("start"));
  ExpectToFit(a.tensor("out").dtype, {kSpacingEnd}, a.scalar("end"));
}

SpacingProblem SpacingOf(const auto& a, std::optional<double> base) {
  const TensorView& out = a.tensor("out");
  const auto cut = [&](double end) { return IsFloat(out.dtype) ? end : std::trunc(end); };
  return {out, cut(a.number("start")), cut(a.number("end")), base};
}

struct Linspace {
  static constexpr auto kParams = Params(kSpacingStart, kSpacingEnd, kSpacingSteps, kOut);
  static constexpr Definition kDefinition = {
      .name = "Linspace",
      .aten = "linspace",
      .summary = "torch.linspace, in the dtype of out.",
      .formula = "out[i] = start + i * (end - start) / (steps - 1)",
      .notes =
          "Works in float64, each half from its own end, and converts as Cast does. The dtype of "
          "out must hold both ends, which for integers first lose their fractions. out may have "
          "any "
          "shape with as many elements.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    a.ExpectRange("steps", 0);
    a.OutputOfAnyShape("out", {a.integer("steps")}, kFloat32);
    ExpectEndsToFit(a);
  }

  static SpacingProblem Lower(const auto& a) { return SpacingOf(a, std::nullopt); }
};

struct LogSpace {
  static constexpr auto kParams =
      Params(Number("start", "the first exponent").In(kFinite),
             Number("end", "the last exponent").In(kFinite), kSpacingSteps,
             Double("base", "what is raised to them").Default(10), kOut);
  static constexpr Definition kDefinition = {
      .name = "LogSpace",
      .aten = "logspace",
      .summary = "torch.logspace, in the dtype of out.",
      .formula = "out[i] = base ^ (start + i * (end - start) / (steps - 1))",
      .notes =
          "Works in float64, and converts as Cast does. For integers, start and end first lose "
          "their "
          "fractions. out may have any shape with as many elements.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    a.ExpectRange("steps", 0);
    a.OutputOfAnyShape("out", {a.integer("steps")}, kFloat32);
  }

  static SpacingProblem Lower(const auto& a) { return SpacingOf(a, a.number("base")); }
};

struct RangeOf {
  static constexpr auto kParams =
      Params(kSpacingStart, Number("end", "the value not to pass").In(kFinite),
             Number("step", "the distance between values").In(kFinite).Default(1), kOut);
  static constexpr Definition kDefinition = {
      .name = "Range",
      .aten = "range.step",
      .summary = "torch.range, which includes its end, in the dtype of out.",
      .formula = "out[i] = start + i * step, for i up to (end - start) / step",
      .notes =
          "For integers, all three numbers first lose their fractions. Floats are worked out in "
          "float64, and out may also have the length that fp32 arithmetic gives. out may have any "
          "shape with as many elements, and its dtype must hold start and end.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    const TensorView& out = a.tensor("out");
    const bool whole = !IsFloat(out.dtype) && out.rank > 0;  // One to be inferred has rank 0.
    const auto cut = [=](double number) { return whole ? std::trunc(number) : number; };
    const double start = a.number("start"), end = a.number("end"), step = cut(a.number("step"));
    const __int128 exact_span = __int128{a.integer("end")} - a.integer("start");
    const double span = whole ? static_cast<double>(exact_span) : end - start;
    if (step == 0 || (span != 0 && (span < 0) != (step < 0))) {
      Refuse("step: expected one that leads from ", start, " to ", end, ", given ", step);
    }
    if (span / step >= static_cast<double>(kMaxExtentBytes)) {
      Refuse("step: expected one that gives at most 2^58 values, given ", step);
    }
    int64_t length = whole ? static_cast<int64_t>(exact_span / a.integer("step")) + 1
                           : static_cast<int64_t>(span / step + 1);
    const float rough =
        (static_cast<float>(end) - static_cast<float>(start)) / static_cast<float>(step) + 1;
    if (!whole && out.rank > 0 && static_cast<double>(out.size) == std::trunc(rough)) {
      length = out.size;
    }
    a.OutputOfAnyShape("out", {length}, whole ? out.dtype : kFloat32);
    ExpectEndsToFit(a);
  }

  static GenerateProblem Lower(const auto& a) {
    const TensorView& out = a.tensor("out");
    if (IsFloat(out.dtype)) {
      return {out, GenerateProblem::Ramp<double>{a.number("start"), a.number("step")}};
    }
    return {out, GenerateProblem::Ramp<int64_t>{a.integer("start"), a.integer("step")}};
  }
};

}  // namespace opsnn::ops::movement
