// Operators that bring values into the range of a dtype, or onto a grid of codes.
#pragma once

#include "ops/compose.h"
#include "ops/elementwise/per_channel.h"
#include "ops/elementwise/rounding.h"
#include "ops/quantization/rules.h"

namespace opsnn::ops::elementwise {

struct NanToNum {
  static constexpr auto kParams =
      Params(kX.SafeIfSame(), Float("nan", "what replaces NaN").Default(0),
             Float("posinf", "what replaces infinity"),
             Float("neginf", "what replaces minus infinity"), kOut);
  static constexpr Definition kDefinition = {.name = "NanToNum",
                                             .aten = "nan_to_num",
                                             .formula = ReplaceNonFinite::kDefinition.formula,
                                             .notes =
                                                 "torch_npu passes the largest float64, its "
                                                 "default, as an infinite float. So for a float64 "
                                                 "x, an infinite posinf or neginf means that "
                                                 "number. ReplaceNonFinite takes each as it is.",
                                             .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype); }

  static void Compose(const auto& a, Value x, Value& out) {
    const auto meant = [&](double given) {
      return x.dtype == kFloat64 ? std::clamp(given, -DBL_MAX, DBL_MAX) : given;
    };
    Eval<ReplaceNonFinite>(x, a.number("nan"), meant(a.number("posinf")), meant(a.number("neginf")),
                           out);
  }
};

inline constexpr Param kCodeScale = Input("scale", "the step between two codes");
inline constexpr Param kZeroPoint = Input("zeroPoint", "the code of 0").Of(kNumbers);
inline constexpr Param kCodeAxis = Int("axis", "the axis of the channels");
inline constexpr Param kLeastCode = Int("quantMin", "the least code").Default(-128);
inline constexpr Param kLargestCode = Int("quantMax", "the largest code").Default(127);
inline constexpr Param kInRange = Output("mask", "where no code was clamped").Of({kBool});

// A scale and a zero point as float32 or wider, aligned with x. The steps that use them are
// PyTorch's, since one rounding more or less would move a code near a tie.
struct CodeGrid {
  CodeGrid(const Value& x, int axis, const Value& given_scale, const Value& given_zero,
           DType sums) {
    const auto aligned = [&](const Value& numbers, DType dtype) {
      return As(numbers.With(AlignedWith(x, axis, numbers.argument, numbers)), dtype);
    };
    scale = aligned(given_scale, kFloat32);
    zero = aligned(given_zero, sums);
    inverse = Eval<Reciprocal>(scale);
  }

  static Value As(const Value& x, DType dtype) {
    return x.dtype == dtype ? x : Converted(x, dtype);
  }

  Value scale, inverse, zero;
};

void InferFakeQuant(auto& a, int axis) {
  const TensorView& x = a.tensor("x");
  AlignedWith(x, axis, "scale", a.tensor("scale"));
  AlignedWith(x, axis, "zeroPoint", a.tensor("zeroPoint"));
  a.ExpectRange("quantMax", a.integer("quantMin"));
  a.Output("out", x.shape(), x.dtype);
  a.Output("mask", x.shape(), kBool);
}

void ComposeFakeQuant(const auto& a, const Value& x, int axis, const Value& scale,
                      const Value& zero, DType precision, Value& out, Value& mask) {
  const double least = a.number("quantMin"), largest = a.number("quantMax");
  const CodeGrid grid(x, axis, scale, zero, kFloat32);
  const Value steps = x * grid.inverse;
  const Value codes =
      IsFloat(zero.dtype) ? Eval<RoundOf>(steps + grid.zero) : Eval<RoundOf>(steps) + grid.zero;
  const Value kept =
      Eval<Clamp>(Eval<ReplaceNonFinite>(codes, least, largest, least), least, largest);
  mask = IsEqual(kept, codes);
  out = CodeGrid::As(kept - grid.zero, precision) * grid.scale;
}

inline constexpr std::string_view kFakeQuantFormula =
    "code = round(x * (1 / scale)) + zeroPoint\n"
    "out  = (clamp(code, quantMin, quantMax) - zeroPoint) * scale\n"
    "mask = quantMin <= code <= quantMax";

struct FakeQuantPerTensorAffineCachemask {
  static constexpr auto kParams =
      Params(kX, kCodeScale, kZeroPoint,
             Float("enabled", "below 1, out is x and the mask is all true").Default(1), kLeastCode,
             kLargestCode, kOut, kInRange);
  static constexpr Definition kDefinition = {
      .name = "FakeQuantPerTensorAffineCachemask",
      .aten =
          "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams("
          "fake_quant_enabled=x.new_full((), enabled >= 1).long())",
      .summary = "Rounds to the values that codes stand for, as in quantization-aware training.",
      .formula = kFakeQuantFormula,
      .notes =
          "As in PyTorch, NaN gets the least code, a zero point loses any fraction, and out has "
          "the precision of float32 at most."};

  static void Infer(auto& a) {
    a.ExpectCount("scale", 1);
    a.ExpectCount("zeroPoint", 1);
    InferFakeQuant(a, 0);
  }

  static void Compose(const auto& a, Value x, Value scale, Value zero, Value& out, Value& mask) {
    if (a.number("enabled") >= 1) {
      const Value whole = IsFloat(zero.dtype) ? Converted(zero, kInt64) : zero;
      return ComposeFakeQuant(a, x, 0, scale, whole, kFloat32, out, mask);
    }
    out = x;
    Fill(mask, 1);
  }
};

struct FakeQuantPerChannelAffineCachemask {
  static constexpr auto kParams =
      Params(kX, kCodeScale.Of({kFloat32, kFloat16, kBfloat16}),
             kZeroPoint.Of(kIntegers | DTypeSet{kFloat32, kFloat16, kBfloat16}),
             kCodeAxis.Default(0), kLeastCode, kLargestCode, kOut, kInRange);
  static constexpr Definition kDefinition = {
      .name = "FakeQuantPerChannelAffineCachemask",
      .aten = "fake_quantize_per_channel_affine_cachemask",
      .summary =
          "FakeQuantPerTensorAffineCachemask, with a scale and a zero point for each channel.",
      .formula = kFakeQuantFormula,
      .notes =
          "As in PyTorch, NaN gets the least code, and floating-point zero points are added before "
          "rounding. Zero points outside the range of the codes are not refused."};

  static void Infer(auto& a) { InferFakeQuant(a, a.axis("axis", a.tensor("x").rank)); }

  static void Compose(const auto& a, Value x, Value scale, Value zero, Value& out, Value& mask) {
    ComposeFakeQuant(a, x, a.axis("axis", x.rank), scale, zero, AtLeastFloat32(x.dtype), out, mask);
  }
};

struct Quantize {
  static constexpr DTypeSet kCodes = kFloat8s | DTypeSet{kInt8, kUint8, kInt32};
  static constexpr auto kParams =
      Params(kX, kCodeScale, kZeroPoint.Optional(), DataType("dtype", "that of out").Of(kCodes),
             kCodeAxis.Default(1), Output("out", "the codes").Of(kCodes));
  static constexpr Definition kDefinition = {
      .name = "Quantize",
      .summary = "The integers of torch.quantize_per_tensor and torch.quantize_per_channel.",
      .formula = "out = clamp(round(x * (1 / scale) + zeroPoint)) to the range of dtype",
      .notes =
          "The scale and the zero point each have one element, or one for each index of the axis, "
          "or a shape that broadcasts to x. Only a vector of several needs a valid axis. NaN gives "
          "the integer 0. An 8-bit float is the nearest one, and not a whole number."};

  static int AxisOf(const auto& a) {
    const auto lies_along = [](const TensorView* numbers) {
      return numbers != nullptr && numbers->rank == 1 && numbers->size != 1;
    };
    const bool counts = lies_along(&a.tensor("scale")) || lies_along(a.optional("zeroPoint"));
    return counts && a.tensor("x").rank > 1 ? a.axis("axis", a.tensor("x").rank) : 0;
  }

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    AlignedWith(x, AxisOf(a), "scale", a.tensor("scale"));
    if (a.on("zeroPoint")) AlignedWith(x, AxisOf(a), "zeroPoint", a.tensor("zeroPoint"));
    a.Output("out", x.shape(), a.dtype("dtype"));
    a.ExpectDType("out", a.dtype("dtype"));
  }

  static void Compose(const auto& a, Value x, Value scale, Value zero, Value& out) {
    const bool is_wide = out.dtype == kInt32;  // Float32 cannot hold its ends.
    const double count = std::ldexp(1, 8 * SizeOf(out.dtype));
    const double least = out.dtype == kUint8 ? 0 : -count / 2;
    if (zero.graph == nullptr) zero = Fill(Temporary(x, kInt32, {}), 0);
    const CodeGrid grid(x, AxisOf(a), scale, zero, is_wide ? kFloat64 : kFloat32);
    if (kFloat8s.contains(out.dtype)) {
      Eval<quantization::RoundToCodes>(x * grid.inverse + grid.zero, Value(), Value(), out);
    } else if (is_wide) {
      out = Eval<Clamp>(Eval<RoundOf>(x * grid.inverse + grid.zero), least, least + count - 1);
    } else {
      Eval<NearestCode>(x, grid.inverse, grid.zero, least, least + count - 1, out);
    }
  }
};

}  // namespace opsnn::ops::elementwise
