// What the operators that round rows to codes share: parameters, checks and parts of their problem.
#pragma once

#include "engine/arguments.h"
#include "engine/coding.h"

namespace opsnn::ops::quantization {

inline constexpr DTypeSet kValueTypes = {kFloat32, kFloat16, kBfloat16};
inline constexpr DTypeSet kZeroPointTypes = kValueTypes | DTypeSet{kInt8, kInt32};
// An int32 holds eight codes of 4 bits.
inline constexpr DTypeSet kCodeTypes = kFloat8s | DTypeSet{kInt8, kInt32};

inline constexpr Param kValues = Input("x", "the values, [..., N]");
inline constexpr Param kCodesOut =
    Output("y", "the codes; in int32, eight of 4 bits to an element").Of(kCodeTypes);
inline constexpr Param kScalesOut =
    Output("scale", "what multiplies the codes to give the values back").Of({kFloat32});
inline constexpr Param kDstType = DataType("dstType", "that of y").Of(kCodeTypes).Default(kInt8);
inline constexpr Param kDstTypeNumber =
    Int("dstType", "the aclDataType of y: 2, 3, 35 or 36").LowerHalf().Default(kInt8);
inline constexpr Param kDstTypeMax = Double("dstTypeMax", "not supported: must be 0").Default(0);
inline constexpr Param kRoundMode =
    Choice("roundMode", "the first two round to nearest even", "rint,round,floor,ceil,trunc")
        .Default(0);
inline constexpr Param kQuantMode =
    Choice("quantMode", "whether scales are given, or found for each row", "static,dynamic")
        .Default(1);
inline constexpr Param kGroupEnds =
    Input("groupIndex", "[G], the row at which each group ends").Optional().Of(kIndexTypes);

// The dtype of a tensor of codes, from its number. Refuses any other as dstType.
DType CodeTypeNumbered(int64_t number);
// Where no argument names it: that of a given output, or else int8.
constexpr DType CodeTypeLike(DType given) { return kCodeTypes.contains(given) ? given : kInt8; }
constexpr DType CodeIn(DType element) { return element == kInt32 ? kInt4 : element; }

// Refuses a mode other than to nearest for 8-bit floats.
CodeRounding RoundingNamed(std::string_view mode, DType element);

// That of x, with its last axis divided by `divisor`. Refuses an x that leaves a remainder.
Shape NarrowedShape(std::string_view name, const TensorView& x, int64_t divisor);
// Without the last axes.
Shape LeadingShape(const TensorView& x, int axes = 1);

// The checks below pass over a tensor that is absent.

void ExpectAbsent(std::string_view name, const TensorView* given, std::string_view reason);
// One element, or `count` in a vector or along the axis at `place` from the end.
void ExpectAlong(std::string_view name, const TensorView* numbers, int64_t count, int place = 1);
// As ExpectAlong; or with groups, [G, width] or [G].
void ExpectPerGroup(std::string_view name, const TensorView* numbers, const TensorView* groups,
                    int64_t width);
// Refuses rows that no workspace could hold, and a groupIndex that is no vector.
void ExpectRows(std::string_view name, const TensorView& x, const TensorView* groups = nullptr,
                int axes = 1);
void ExpectZero(std::string_view name, double given);

// Rows of the last axes, and no stage yet.
CodingProblem RowsOf(const TensorView& x, int axes = 1);
RowNumbers PerGroup(const TensorView* numbers, const TensorView* groups, int64_t width);

inline RowCoder CoderInto(const TensorView& codes, RowNumbers factor = {}, RowNumbers zero = {}) {
  return {.codes = &codes, .code = CodeIn(codes.dtype), .factor = factor, .zero = zero};
}

inline RowCoder FittingCoderInto(const TensorView& codes, RowNumbers factor,
                                 const TensorView* scales) {
  RowCoder coder = CoderInto(codes, factor);
  coder.fit = RowCoder::Fit::kSymmetric;
  coder.divisors = scales;
  return coder;
}

template <class Op>
using NameIn = typename Inference<Op>::Name;

// The codes of x, or of each pair of its columns.
template <class Op>
void InferCodes(Inference<Op>& a, NameIn<Op> codes, NameIn<Op> x, DType element, int columns = 1) {
  const int each = columns * CodesPerElement(CodeIn(element), element);
  a.Output(codes, NarrowedShape(Op::kParams[x.value].name, a.tensor(x), each), element);
  a.ExpectDType(codes, element);
}

// A step of composites: codes = round(x * factor / divisor), with a divisor for each row.
struct RoundToCodes {
  static constexpr auto kParams = Params(kValues.Of(kFloats), Input("factor", "").Optional(),
                                         Input("divisor", "").Optional(), kCodesOut);
  static constexpr Definition kDefinition = {.name = "RoundToCodes", .prefix = "opsnn"};

  static void Infer(auto& a) { InferCodes(a, "y", "x", CodeTypeLike(a.tensor("y").dtype)); }

  static CodingProblem Lower(const auto& a) {
    CodingProblem problem = RowsOf(a.tensor("x"));
    problem.coders[0] = CoderInto(a.tensor("y"), {a.optional("factor")});
    problem.coders[0].divisor = {a.optional("divisor"), RowNumbers::Per::kRow};
    return problem;
  }
};

}  // namespace opsnn::ops::quantization
