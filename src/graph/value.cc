#include "graph/value.h"

#include "engine/arguments.h"
#include "engine/checks.h"

namespace opsnn {
namespace {

// Returns whether the parameter is on.
bool BindOperand(Call& call, int p, const Operand* given) {
  const Param& param = call.param(p);
  Call::Argument& bound = call.arguments[p] = {.first_tensor = call.tensors.size()};
  if (param.is_tensor()) {
    if (given != nullptr ? given->value->graph == nullptr : !param.is_output()) return false;
    call.tensors.push_back(given != nullptr ? TensorView(*given->value) : DenseView(kFloat32, {}));
    bound.tensor_count = 1;
    return true;
  }
  if (param.kind == Param::Kind::kIntArray) {
    bound.first_value = static_cast<uint32_t>(call.integers.size());
    for (int axis = 0; given != nullptr && axis < call.tensors[0].rank; ++axis) {
      if ((given->dims >> axis & 1U) != 0) call.integers.push_back(axis);
    }
    bound.value_count = static_cast<uint32_t>(call.integers.size()) - bound.first_value;
    return bound.value_count > 0;
  }
  if (given == nullptr && !param.default_value) return false;
  bound = given != nullptr ? given->scalar : Operand(*param.default_value).scalar;
  if (std::abs(bound.number) < 0x1p53) bound.integer = static_cast<int64_t>(bound.number);
  return bound.number != 0 || (param.optional && param.kind == Param::Kind::kScalar);
}

// A part's error begins with the name of its own parameter, which the user has never heard of.
[[noreturn]] void RefuseAsOuter(const Error& error, const Operator& op,
                                std::initializer_list<Operand> operands) {
  const std::string_view text = error.what();
  const size_t colon = std::min(text.find(':'), text.size());
  std::string_view argument = operands.begin()->value->argument;
  const Param* param = op.params.data();
  for (const Operand& operand : operands) {
    if (param++->name != text.substr(0, colon) || operand.value == nullptr) continue;
    argument = operand.value->argument;
  }
  Fail(error.fault(), argument, text.substr(colon));
}

}  // namespace

Call BindOperands(const Operator& op, const Operand* const* operands) {
  Call call;
  call.op = &op;
  call.tensors.reserve(std::popcount(op.sorts.tensors));
  ParamMask on = 0;
  for (int p = 0; p < call.param_count(); ++p)
    on |= BindOperand(call, p, operands[p]) ? BitOf(p) : 0;
  call.Settle(on);
  return call;
}

Value AppendNode(const Operator& op, std::initializer_list<Operand> operands) {
  const Value& first = *operands.begin()->value;
  const Operand* by_param[kMaxParams] = {};
  int given = 0;
  for (const Operand& operand : operands) by_param[given++] = &operand;
  Call call = BindOperands(op, by_param);
  const ParamMask fresh = call.written >> given << given;
  try {
    CheckArguments(call, fresh != 0 ? Outputs::kInfer : Outputs::kCheck);
    for (const int p : ParamsIn(fresh)) {
      TensorView& out = call.tensors_of(p)[0];
      out = first.graph->AddTemporary(IsHalf(out.dtype) ? kFloat32 : out.dtype, out.shape());
    }
  } catch (const Error& error) {
    RefuseAsOuter(error, op, operands);
  }
  const Value result = first.With(call.tensor(std::countr_zero(call.written), 0));
  first.graph->Append(std::move(call));
  return result;
}

Value ValueOf(Graph& graph, const Call& call, int p) {
  return call.uses_tensors_of(p) ? Value{call.tensor(p, 0), &graph, call.param(p).name} : Value{};
}

void Deliver(const Operator& copy, const Value& result, Call& call, int p, Outputs outputs) {
  if (!call.writes(p)) return;
  TensorView& out = call.tensors_of(p)[0];
  if (outputs == Outputs::kCheck) {
    if (result.base != out.base) AppendNode(copy, {ValueOf(*result.graph, call, p), result});
    return;
  }
  // The temporaries were widened, and the result goes back to the inputs' dtype.
  DType inputs = kBool;
  for (const int q : ParamsIn(call.used & call.op->sorts.read)) {
    inputs = Promote(inputs, call.tensor(q, 0).dtype);
  }
  out =
      DenseView(result.dtype == kFloat32 && IsHalf(inputs) ? inputs : result.dtype, result.shape());
}

void InferByComposing(Call& call, Outputs outputs) {
  Graph graph;
  Call placed = graph.AddArguments(call);
  call.op->compose(graph, placed, Outputs::kInfer);
  for (const int p : ParamsIn(call.written)) {
    const TensorView& result = placed.tensor(p, 0);
    if (outputs == Outputs::kInfer) by_number::Infer(call, p, 0, result.shape(), result.dtype);
    by_number::ExpectShape(call, p, 0, result.shape());
  }
}

}  // namespace opsnn
