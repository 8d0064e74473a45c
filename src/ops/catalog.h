// Turns the operators' types into the records that the rest of the library works with.
#pragma once

#include <array>
#include <cstring>
#include <tuple>

#include "engine/arguments.h"
#include "engine/lowering.h"
#include "graph/value.h"
#include "math/scalar.h"
#include "math/tally.h"
#include "ops/derived.h"
#include "ops/movement/copies.h"

namespace opsnn::ops {

template <class Op>
void PrepareAsArray(const double* numbers, double* coefficients) {
  static_assert(kCoefficientCount<Op> <= kMaxCoefficients);
  if constexpr (requires { typename Op::template Coefficients<double>; }) {
    const auto prepared = Op::Prepare(Numbers<Op>{numbers});
    std::memcpy(coefficients, &prepared, sizeof prepared);
  } else {
    std::memcpy(coefficients, numbers, kCoefficientCount<Op> * sizeof(double));
  }
}

template <class Op>
int CountFlops(ParamMask on) {
  using V = Scalar<Tally>;
  const double coefficients[kMaxCoefficients] = {};
  std::array<V, kStreamsOf<Op>.size()> elements{};
  Tally::spent = 0;
  std::apply([&](auto&... x) { Op::Apply(MakeContext<Op, V>(coefficients, on), x...); }, elements);
  return Tally::spent;
}

template <class Op>
void InferCall(Call& call, Outputs outputs) {
  Inference<Op> inference(call, outputs);
  Op::Infer(inference);
}

template <class Op>
void CheckCall(Call& call) {
  Op::Check(Inference<Op>(call, Outputs::kCheck));
}

template <class Op>
auto LowerCall(const Call& call) {
  return Op::Lower(Arguments<Op>(call));
}

template <class Op, class Problem = decltype(LowerCall<Op>(std::declval<Call>()))>
inline constexpr Lowering<Problem> kLowering{{Problem::kEngine}, &LowerCall<Op>};

template <class Op>
void ComposeCall(Graph& graph, Call& call, Outputs outputs);

// Calls Op::Compose with one of `values` for each tensor parameter.
template <class Op, class Values, size_t... k>
auto ComposeWith(const Arguments<Op>& a, Values& values, std::index_sequence<k...>)
    -> decltype(Op::Compose(a, values[k]...)) {
  Op::Compose(a, values[k]...);
}

template <class Op>
using TensorPlaces = std::make_index_sequence<std::popcount(ParamSorts(Op::kParams).tensors)>;

template <class Op>
constexpr Operator RecordOf() {
  constexpr bool kInfers = requires(Inference<Op> a) { Op::Infer(a); };
  constexpr bool kLowers = requires(Arguments<Op> a) { Op::Lower(a); };
  constexpr bool kComposes = requires(Arguments<Op> a, Value * values) {
    ComposeWith(a, values, TensorPlaces<Op>());
  };
  Operator op{Op::kDefinition, Op::kParams, ParamSorts(Op::kParams)};
  if constexpr (kComposes) {
    op.compose = &ComposeCall<Op>;
    op.infer = &InferByComposing;
    op.lowering = &kComposed;  // Unless it has a Lower too.
  }
  if constexpr (kInfers) op.infer = &InferCall<Op>;
  if constexpr (requires(Inference<Op> a) { Op::Check(a); }) op.check = &CheckCall<Op>;
  if constexpr (kLowers) op.lowering = &kLowering<Op>;
  if constexpr (!kInfers && !kComposes) {
    op.prepare = &PrepareAsArray<Op>;
    op.count_flops = &CountFlops<Op>;
    op.formula_key = kFormulaKey<typename CodeOwner<Op>::Type>;
  }
  return op;
}

template <class Op>
inline constexpr Operator kOperator = RecordOf<Op>();

template <class Op>
void ComposeCall(Graph& graph, Call& call, Outputs outputs) {
  constexpr ParamMask kTensors = ParamSorts(Op::kParams).tensors;
  std::array<Value, std::popcount(kTensors)> values;
  auto value = values.begin();
  for (const int p : ParamsIn(kTensors)) *value++ = ValueOf(graph, call, p);
  ComposeWith(Arguments<Op>(call), values, TensorPlaces<Op>());
  value = values.begin();
  for (const int p : ParamsIn(kTensors)) {
    Deliver(kOperator<movement::InplaceCopy>, *value++, call, p, outputs);
  }
}

// In a composite: appends a node of any operator, and returns its result. See AppendNode.
template <class Op>
Value Eval(const auto&... operands) {
  return AppendNode(kOperator<Op>, {operands...});
}

template <class Op>
std::vector<Value> EvalAll(const auto&... operands) {
  return AppendNodeOfMany(kOperator<Op>, {operands...});
}

template <class Op>
inline constexpr Operator kOperator<Inplace<Op>> = [] {
  Operator op = kOperator<Op>;
  op.name = {Inplace<Op>::kName.data(), Inplace<Op>::kName.size()};
  op.params = Inplace<Op>::kParams;
  op.in_place = true;
  return op;
}();

template <class... Ops>
constexpr std::array<const Operator*, sizeof...(Ops)> RecordsOf(OperatorList<Ops...>) {
  return {&kOperator<Ops>...};
}

}  // namespace opsnn::ops
