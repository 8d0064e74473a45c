// Products of groups of rows, each with the weights of its own expert.
#pragma once

#include "ops/experts/grouped_checks.h"
#include "ops/experts/params.h"

namespace opsnn::ops::experts {

constexpr Param OptionalList(std::string_view name, std::string_view meaning) {
  return Input(name, meaning).List().Optional();
}

inline constexpr Param kGroupList =
    IndexInput("groupList", "the groups, in the form that groupListType names");

// The parameters that all forms begin with, and then others.
constexpr auto GroupedParams(const auto&... rest) {
  return Params(
      Input("x", "one [M, K] for the list to cut, or [..., K] for each group")
          .List()
          .Of(kTokenTypesAndCodes),
      Input("weight", "[K, N] for each group, or one [G, K, N]")
          .List()
          .Of(kTokenTypesAndCodes | DTypeSet{kInt32}),
      OptionalList("bias", "[N] for each weight").Of(kTokenTypes | DTypeSet{kInt32}),
      OptionalList("scale", "with x in int8: [N] or one number for each weight")
          .Of(kTokenTypes | DTypeSet{kInt64, kUint64}),
      Unsupported("offset").List(),
      OptionalList("antiquantScale", "with x in floats: [N] or [K / group, N] for integer weights"),
      OptionalList("antiquantOffset", "shaped like antiquantScale"), rest...);
}

inline constexpr Param kSplitItem =
    Int("splitItem", "0 or 1: an output for each group; 2 or 3: one for all")
        .In({0, 3, "a number from 0 to 3"})
        .Default(0);
inline constexpr Param kGroupResults =
    Output("out", "the results").List().Of(kTokenTypesAndCodes | DTypeSet{kInt32});

constexpr Param UnsupportedResults(std::string_view name) {
  return Overwritten(name, "not supported: must be null").List().Optional();
}

// Those of V4, with any more before the outputs.
constexpr auto TensorListedParams(const auto&... tuning) {
  return GroupedParams(
      OptionalList("perTokenScale", "with a scale: [M] for each x"), kGroupList.Optional(),
      Unsupported("actInput").List(), Unsupported("actScale").List(),
      Unsupported("actOffset").List(), kSplitItem,
      Int("groupType", "what the list cuts; -1: nothing; 0: M; 2: K").Default(0),
      Int("groupListType", "0: the ends of the groups; 1: their sizes; 2: [group, size] in turn")
          .In({0, 2, "0, 1 or 2"})
          .Default(0),
      Int("actType", "0: none; 1: Relu; 2: Gelu with tanh; 4: x * sigmoid(1.702 x); 5: Silu")
          .In({0, 5, "0, 1, 2, 4 or 5"})
          .Default(0),
      tuning..., kGroupResults, UnsupportedResults("actOut"), UnsupportedResults("scaleOut"));
}

template <class Op>
GroupedProductProblem LowerGroups(const Arguments<Op>& a) {
  using Cut = GroupedProductProblem::Cut;
  GroupedProductProblem p{
      .joined = a.integer("splitItem") >= 2, .x = a.tensors("x"), .out = a.tensors("out")};
  bool cuts_depth = false;
  if constexpr (Has<Op>("groupType")) {
    cuts_depth = a.integer("groupType") == 2;
    p.list_form = static_cast<GroupedProductProblem::ListForm>(a.integer("groupListType"));
    p.list = TableOf(a, "groupList");
    p.activation = static_cast<GroupActivation>(a.integer("actType"));
    p.row_scale = a.tensors("perTokenScale");
  } else {
    p.ends = a.integers("groupList");
  }
  if (a.on("groupList") && p.x.size() == 1) p.cut = cuts_depth ? Cut::kDepth : Cut::kRows;

  const std::span<const TensorView> weights = a.tensors("weight");
  const bool one_matrix = p.cut == Cut::kDepth && p.joined;
  p.weight = {weights, !one_matrix && weights.size() == 1 && weights[0].rank == 3};
  p.group_count = one_matrix         ? p.list.rows()
                  : p.weight.stacked ? weights[0].dims[0]
                                     : std::ssize(weights);
  const bool stacked = one_matrix || p.weight.stacked;
  p.bias = {a.tensors("bias"), stacked};
  p.scale = {a.tensors("scale"), stacked};
  p.weight_scale = {a.tensors("antiquantScale"), stacked};
  p.weight_offset = {a.tensors("antiquantOffset"), stacked};
  return p;
}

struct GroupedForm {
  static void Infer(auto& a) {
    a.ExpectLength("x", 1, SIZE_MAX);
    a.ExpectLength("weight", 1, SIZE_MAX);
    ExpectAbsent(a.call(), {"offset"});
    const GroupedProductProblem problem = LowerGroups(a);
    const DType dtype = CheckGroups(a.call(), problem);
    const size_t count = problem.joined ? 1 : problem.group_count;
    a.ExpectLength("out", count, count);
    for (size_t i = 0; i < count; ++i) a.Output("out", ShapeOfResult(problem, i), dtype, i);
    CheckResultDTypes(a.call(), problem);
  }

  static GroupedProductProblem Lower(const auto& a) { return LowerGroups(a); }
};

struct GroupedMatmul : GroupedForm {
  static constexpr auto kParams =
      GroupedParams(IntArray("groupList", "the rows at which the groups end").Optional(),
                    kSplitItem, kGroupResults);
  static constexpr Definition kDefinition = {
      .name = "GroupedMatmul",
      .summary = "`GroupedMatmulV4` for groups of rows whose ends are known in phase 1.",
      .formula = "out[g] = x[g] @ weight[g] + bias[g]",
      .dtypes = kTokenTypes};
};

struct GroupedMatmulV4 : GroupedForm {
  static constexpr auto kParams = TensorListedParams();
  static constexpr Definition kDefinition = {
      .name = "GroupedMatmulV4",
      .summary = "A matrix product for each group of rows, or of depths, that a tensor lists.",
      .formula =
          "floats:          out[g] = act(x[g] @ weight[g] + bias[g])\n"
          "integer weights: weight[g] = (weight[g] + antiquantOffset[g]) * antiquantScale[g]\n"
          "x in int8:       out[g] = act((x[g] @ weight[g] + int32 bias[g])\n"
          "                              * scale[g] * perTokenScale[g] + float bias[g])",
      .notes =
          "The list is read and checked in phase 2. It may end short of x: the rows left over are "
          "zeros in a single output. With one `[G, K, N]` weight, the bias and the scales are one "
          "tensor each, with a first axis of G. Cutting K into one output takes one `[K, N]` "
          "weight, cut likewise, and gives `[G, M, N]`; that is the gradient of the weights. An "
          "int32 weight holds eight int4, the first in its lowest bits, along N or else along K. "
          "Sums of int8 are exact, and stay int32 without a scale. A 64-bit scale is one of "
          "`TransQuantParamV2`, and implies an int8 output.",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    ExpectAbsent(a.call(), {"actInput", "actScale", "actOffset", "actOut", "scaleOut"});
    const int64_t axis = a.integer("groupType");
    if (axis != -1 && axis != 0 && axis != 2)
      Refuse("groupType: expected -1, 0 or 2, given ", axis);
    if (axis == -1) ExpectAbsent(a.call(), {"groupList"}, "groupType is -1");
    if (axis == 2 && a.on("groupList")) {
      a.ExpectLength("x", 1, 1);
      if (a.integer("splitItem") >= 2) a.ExpectLength("weight", 1, 1);
    }
    if (a.integer("actType") == 3) Refuse("actType: expected 0, 1, 2, 4 or 5, given 3");
    GroupedForm::Infer(a);
  }
};

inline constexpr Param kTuning = IntArray("tuning", "a hint, with no effect").Optional();

struct GroupedMatmulV5 : GroupedMatmulV4 {
  static constexpr auto kParams = TensorListedParams(kTuning);
  static constexpr Definition kDefinition = {.name = "GroupedMatmulV5",
                                             .summary = "`GroupedMatmulV4` with a hint for tuning.",
                                             .formula = "out[g] = act(x[g] @ weight[g] + bias[g])",
                                             .dtypes = kTokenTypes};
};

struct GroupedMatmulWeightNz : GroupedMatmulV4 {
  static constexpr auto kParams = TensorListedParams(
      kTuning, Int("quantGroupSize", "for int8 x with int4 weights, which is not supported")
                   .In({0, 0, "0"})
                   .Default(0));
  static constexpr Definition kDefinition = {
      .name = "GroupedMatmulWeightNz",
      .summary =
          "`GroupedMatmulV5` for weights in `ACL_FORMAT_FRACTAL_NZ`, which here is any other.",
      .formula = "out[g] = act(x[g] @ weight[g] + bias[g])",
      .dtypes = kTokenTypes};
};

constexpr auto AccumulatingParams(const auto&... list_type) {
  return Params(Input("x", "[K, M], or [M, K] without transposeX"),
                Input("weight", "[K, N], or [N, K] with transposeWeight"),
                kGroupList.With(&Param::meaning, "the groups along K"),
                InPlace("sums", "[G, M, N] or [G * M, N]"), Bool("transposeX", "see x").Default(1),
                Bool("transposeWeight", "see weight"),
                Int("groupType", "what the list cuts").In({2, 2, "2, for K"}).Default(2),
                list_type...);
}

struct GroupedMatmulAdd {
  static constexpr auto kParams = AccumulatingParams();
  static constexpr Definition kDefinition = {
      .name = "GroupedMatmulAdd",
      .summary = "Accumulates the gradient of the weights of a grouped product.",
      .formula = "sums[g] += x[group g].T @ weight[group g]",
      .notes = "The list holds the ends of the groups, and is read and checked in phase 2.",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    a.ExpectRank("x", 2, 2);
    const TensorView &x = a.tensor("x"), &weight = a.tensor("weight");
    const bool turned = a.on("transposeWeight");
    const int64_t depth = x.dims[a.on("transposeX") ? 0 : 1],
                  rows = x.dims[a.on("transposeX") ? 1 : 0];
    const int64_t columns = DimOf(weight, turned ? 0 : 1), groups = DimOf(a.tensor("groupList"), 0);
    a.ExpectShape("weight", turned ? Shape{columns, depth} : Shape{depth, columns});
    a.ExpectShape("groupList", {groups});
    const int64_t all_rows = Countable("sums", "rows", groups, rows);
    a.ExpectShape("sums", a.tensor("sums").rank == 2 ? Shape{all_rows, columns}
                                                     : Shape{groups, rows, columns});
  }

  static GroupedProductProblem Lower(const auto& a) {
    return {.cut = GroupedProductProblem::Cut::kDepth,
            .joined = true,
            .group_count = a.tensor("groupList").size,
            .list = TableOf(a, "groupList"),
            .x = a.tensors("x"),
            .out = a.tensors("sums"),
            .weight = {a.tensors("weight")},
            .turns_x = a.on("transposeX"),
            .turns_weight = a.on("transposeWeight"),
            .accumulates = true};
  }
};

struct GroupedMatmulAddV2 : GroupedMatmulAdd {
  static constexpr auto kParams =
      AccumulatingParams(Flag("groupListType", "0: the ends of the groups; 1: their sizes"));
  static constexpr Definition kDefinition = {
      .name = "GroupedMatmulAddV2",
      .summary = "`GroupedMatmulAdd`, whose list may hold sizes.",
      .formula = GroupedMatmulAdd::kDefinition.formula,
      .dtypes = kTokenTypes};

  static GroupedProductProblem Lower(const auto& a) {
    GroupedProductProblem problem = GroupedMatmulAdd::Lower(a);
    if (a.on("groupListType")) problem.list_form = GroupedProductProblem::ListForm::kSizes;
    return problem;
  }
};

}  // namespace opsnn::ops::experts
