// Fills from one distribution. A value follows from seed, offset and its element's row-major
// number.
#pragma once

#include "ops/random/held_seed.h"

namespace opsnn::ops::random {

inline constexpr std::string_view kNotes =
    "The values depend on seed, offset and the element's row-major number alone, and are not "
    "PyTorch's.";

struct InplaceUniformTensor : HeldSeedForm<movement::InplaceUniform> {
  static constexpr Definition kDefinition = Held("InplaceUniformTensor");
};

struct InplaceNormalTensor : HeldSeedForm<movement::InplaceNormal> {
  static constexpr Definition kDefinition = Held("InplaceNormalTensor");
};

inline constexpr Param kMean = Float("mean", "the mean").In(kFinite);
inline constexpr Param kDeviation = Float("std", "the standard deviation").In(kNonNegative);

struct NormalFloatFloat {
  static constexpr auto kParams =
      Params(kMean, kDeviation, kSeed, kOffset, Overwritten("out", "the tensor to fill"));
  static constexpr Definition kDefinition = {
      .name = "NormalFloatFloat",
      .summary = "torch.normal of two numbers, with the values of InplaceNormal.",
      .formula = "out = mean + std * a standard normal value"};

  static void Infer(auto& /*a*/) {}
  static GenerateProblem Lower(const auto& a) {
    return {a.tensor("out"), GenerateProblem::Gaussian{a.number("mean"), a.number("std")},
            SourceOf(a.call())};
  }
};

// No operator itself, but what two of them share.
struct Exponential {
  static constexpr Param kRate = Double("lambd", "the rate").In(kPositive).Default(1);
  static constexpr auto kParams = Params(kDrawn, kRate, kSeed, kOffset);
  static constexpr Definition kDefinition = {
      .name = "Tensor.exponential_",
      .formula = "x' = -log(u) / lambd, where u is uniform in (0, 1)",
      .notes =
          "No value is 0, unless lambd is infinite. The values depend on seed, offset and the "
          "element's row-major number, and are not PyTorch's. Their last bits may differ between "
          "instruction sets."};

  static void Infer(auto& /*a*/) {}
  static GenerateProblem Lower(const auto& a) {
    return {a.tensor("x"), GenerateProblem::Exponential{a.number("lambd")}, SourceOf(a.call())};
  }
};

struct SimThreadExponential : Form<Exponential> {
  static constexpr auto kParams =
      Params(kDrawn, Int("count", "the number of elements of x"), kRate, kSeed, kOffset);
  static constexpr Definition kDefinition =
      Named({.name = "SimThreadExponential", .summary = "Tensor.exponential_."});

  static void Infer(auto& a) { a.ExpectRange("count", a.tensor("x").size, a.tensor("x").size); }
};

struct InplaceExponentialTensor : HeldSeedForm<Exponential> {
  static constexpr Definition kDefinition = Held("InplaceExponentialTensor", "opsnn");
};

struct StatelessExponentialTensor : InplaceExponentialTensor {
  using Twin = InplaceExponentialTensor;
  static constexpr auto kParams =
      Params(kDrawn, Twin::kParams[2], Twin::kParams[3], Twin::kParams[4], kRate);
  static constexpr Definition kDefinition = Held("StatelessExponentialTensor");
};

// The dtype holds every integer from 0 to this.
constexpr int64_t LastCountable(DType dtype) {
  if (dtype == kBool) return 1;
  if (dtype == kUint8) return UINT8_MAX;
  if (!IsFloat(dtype)) return INT64_MAX >> (64 - 8 * SizeOf(dtype));
  return int64_t{1} << (dtype == kFloat64   ? 53
                        : dtype == kFloat32 ? 24
                        : dtype == kFloat16 ? 11
                                            : 8);
}

// The nearest integer that the dtype holds, at or above `whole` for a `side` of 1, else at or
// below.
inline __int128 HeldBeside(DType dtype, int64_t whole, int side) {
  if (!IsFloat(dtype)) return whole;
  const uint64_t magnitude = whole < 0 ? -static_cast<uint64_t>(whole) : whole;
  const auto spacing = std::bit_ceil(magnitude / LastCountable(dtype) + 1);
  const __int128 below = whole & -__int128{spacing};
  return side > 0 && below < whole ? below + spacing : below;
}

struct InplaceRandom {
  static constexpr auto kParams = Params(kDrawn, Int("from", "the least value").Default(0),
                                         Int("to", "the bound above").Default(2), kSeed, kOffset);
  static constexpr Definition kDefinition = {
      .name = "InplaceRandom",
      .summary = "Tensor.random_ within a range.",
      .formula = "x' is a uniform integer in [from, to)",
      .notes =
          "The range must lie within that of the dtype. Where a floating-point dtype skips "
          "integers, the ends move inward to values that it holds. The values depend on seed, "
          "offset, the range and the element's row-major number alone, and are not PyTorch's.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const DType dtype = a.tensor("x").dtype;
    const int64_t most = dtype == kFloat16 ? 65504
                         : IsFloat(dtype)  ? INT64_MAX
                                           : LastCountable(dtype);
    const bool is_unsigned = dtype == kBool || dtype == kUint8;
    const int64_t last = std::min(most, INT64_MAX - 1);
    a.ExpectRange("from", is_unsigned ? 0 : dtype == kFloat16 ? -most : -most - 1, last);
    const int64_t from = a.integer("from"), to = a.integer("to");
    a.ExpectRange("to", from + 1, last + 1);
    if (HeldBeside(dtype, from, 1) < to) return;
    Refuse("to: expected a range in which ", dtype, " has a value, given ", from, " to ", to);
  }

  static GenerateProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    const auto least = static_cast<int64_t>(HeldBeside(x.dtype, a.integer("from"), 1));
    const auto most = static_cast<int64_t>(HeldBeside(x.dtype, a.integer("to") - 1, -1));
    return {x, GenerateProblem::Integers{least, most}, SourceOf(a.call())};
  }
};

struct InplaceRandomTensor : HeldSeedForm<InplaceRandom> {
  static constexpr Definition kDefinition = Held("InplaceRandomTensor");
};

struct InplaceRandomWithoutFromTo {
  static constexpr auto kParams = Params(kDrawn, kSeed, kOffset);
  static constexpr Definition kDefinition = {
      .name = "InplaceRandomWithoutFromTo",
      .summary = "Tensor.random_ without a range.",
      .formula =
          "x' is a uniform integer from 0 to the dtype's largest value,\n"
          "or for a floating-point dtype to 2^(the bits of its significand)",
      .notes = kNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& /*a*/) {}
  static GenerateProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    return {x, GenerateProblem::Integers{0, LastCountable(x.dtype)}, SourceOf(a.call())};
  }
};

struct InplaceRandomWithoutFromToTensor : HeldSeedForm<InplaceRandomWithoutFromTo> {
  static constexpr Definition kDefinition = Held("InplaceRandomWithoutFromToTensor");
};

struct InplaceBernoulli {
  static constexpr auto kParams = Params(
      kDrawn, Number("p", "the probability of a 1").In(kUpToOne).Default(0.5), kSeed, kOffset);
  static constexpr Definition kDefinition = {
      .name = "InplaceBernoulli",
      .summary = "Tensor.bernoulli_ with a number, which is rounded up to a multiple of 2^-40.",
      .formula = "x' = 1 with probability p, and otherwise 0",
      .notes = kNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& /*a*/) {}
  static KeepMaskProblem Lower(const auto& a) {
    return {SourceOf(a.call()), a.tensor("x"), 1 - a.number("p")};
  }
};

struct DropoutGenMaskV2 : Form<movement::DropoutGenMask> {
  static constexpr auto kParams =
      Params(DropoutGenMask::kParams[0], movement::kDropChance, kSeed, kOffset,
             DataType("dtype", "that of the tensor to drop from; ignored").Of(kReals).Optional(),
             DropoutGenMask::kParams[4]);
  static constexpr Definition kDefinition =
      Named({.name = "DropoutGenMaskV2",
             .summary = "DropoutGenMask, with a dtype to which p might be rounded, and is not."});
};

struct DropoutGenMaskV2Tensor : HeldSeedForm<DropoutGenMaskV2> {
  static constexpr Definition kDefinition = Held("DropoutGenMaskV2Tensor");
};

}  // namespace opsnn::ops::random
