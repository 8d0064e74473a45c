// Complex numbers from real ones.
#pragma once

#include "core/complex_views.h"
#include "engine/pairs.h"
#include "ops/compose.h"

namespace opsnn::ops::complex {

inline Value RealOf(const Value& z) { return z.With(ComplexPart(z, 0)); }
inline Value ImaginaryOf(const Value& z) { return z.With(ComplexPart(z, 1)); }

inline constexpr Param kOut = Output("out", "the complex numbers").Of(kComplexes);
inline constexpr std::string_view kNotes =
    "The inputs broadcast. Float64 gives complex128, and the other dtypes complex64.";

void InferFromParts(auto& a, const TensorView& x, std::string_view name, const TensorView& y) {
  a.Output("out", BroadcastShape(x, name, y), ComplexOf(Promote(x.dtype, y.dtype)));
}

struct Complex {
  static constexpr auto kParams =
      Params(Input("real", "the real parts"), Input("imag", "the imaginary parts"), kOut);
  static constexpr Definition kDefinition = {
      .name = "Complex", .aten = "complex", .formula = "out = real + i * imag", .notes = kNotes};

  static void Infer(auto& a) { InferFromParts(a, a.tensor("real"), "imag", a.tensor("imag")); }

  static PairProblem Lower(const auto& a) {
    return {a.tensor("real"), a.tensor("imag"), a.tensor("out")};
  }

  static void Compose(const auto& /*a*/, Value real, Value imag, Value& out) {
    CopyInto(RealOf(out), real);
    CopyInto(ImaginaryOf(out), imag);
  }
};

struct Polar {
  static constexpr auto kParams =
      Params(Input("abs", "the magnitudes"), Input("angle", "the angles, in radians"), kOut);
  static constexpr Definition kDefinition = {.name = "Polar",
                                             .aten = "polar",
                                             .formula = "out = abs * (cos(angle) + i * sin(angle))",
                                             .notes = kNotes};

  static void Infer(auto& a) { InferFromParts(a, a.tensor("abs"), "angle", a.tensor("angle")); }

  static void Compose(const auto& /*a*/, Value size, Value angle, Value& out) {
    if (size.dtype == kFloat64 && angle.dtype != kFloat64) angle = Converted(angle, kFloat64);
    if (angle.dtype == kFloat64 && size.dtype != kFloat64) size = Converted(size, kFloat64);
    Eval<Complex>(size * Eval<elementwise::CosOf>(angle), size * Eval<elementwise::SinOf>(angle),
                  out);
  }
};

}  // namespace opsnn::ops::complex
