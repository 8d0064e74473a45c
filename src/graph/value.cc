#include "graph/value.h"

#include <algorithm>

#include "core/parse.h"
#include "engine/arguments.h"
#include "engine/checks.h"

namespace opsnn {
namespace {

bool BindTensors(Call& call, int p, const Operand* given) {
  if (given == nullptr && call.param(p).is_output())
    call.tensors.push_back(DenseView(kFloat32, {}));
  for (const Value& value : given != nullptr ? given->values : std::span<const Value>()) {
    if (value.graph != nullptr) call.tensors.push_back(value);
  }
  Call::Argument& bound = call.arguments[p];
  bound.tensor_count = call.tensors.size() - bound.first_tensor;
  return bound.tensor_count > 0;
}

bool BindIntegers(Call& call, int p, const Operand* given) {
  Call::Argument& bound = call.arguments[p];
  bound.first_value = static_cast<uint32_t>(call.integers.size());
  if (given == nullptr) return false;
  call.integers.insert(call.integers.end(), given->integers.begin(), given->integers.end());
  for (int axis = 0; given->dims != 0 && axis < call.tensors[0].rank; ++axis) {
    if ((given->dims >> axis & 1U) != 0) call.integers.push_back(axis);
  }
  bound.value_count = static_cast<uint32_t>(call.integers.size()) - bound.first_value;
  return bound.value_count > 0;
}

// Returns whether the parameter is on.
bool BindOperand(Call& call, int p, const Operand* given) {
  using enum Param::Kind;
  const Param& param = call.param(p);
  Call::Argument& bound = call.arguments[p] = {.first_tensor = call.tensors.size()};
  if (param.is_tensor()) return BindTensors(call, p, given);
  if (param.kind == kIntArray || param.kind == kBoolArray) return BindIntegers(call, p, given);
  if (given == nullptr && !param.default_value) return false;
  bound = given != nullptr ? given->scalar : Operand(*param.default_value).scalar;
  if (given != nullptr && !given->choice.empty()) {
    bound = Operand(Choose(Split(param.choices, ','), given->choice, param.name)).scalar;
  }
  if (std::abs(bound.number) < 0x1p53) bound.integer = static_cast<int64_t>(bound.number);
  return bound.number != 0 || param.kind == kDType || (param.optional && param.kind == kScalar);
}

bool HasValue(const Operand& operand) {
  return !operand.values.empty() && operand.values[0].graph != nullptr;
}

const Value& FirstValue(std::initializer_list<Operand> operands) {
  return std::ranges::find_if(operands, HasValue)->values[0];
}

// A part's error begins with the name of its own parameter, which the user has never heard of.
[[noreturn]] void RefuseAsOuter(const Error& error, const Operator& op,
                                std::initializer_list<Operand> operands) {
  const std::string_view text = error.what();
  const size_t colon = std::min(text.find(':'), text.size());
  std::string_view argument = FirstValue(operands).argument;
  const Param* param = op.params.data();
  for (const Operand& operand : operands) {
    if (param++->name == text.substr(0, colon) && HasValue(operand)) {
      argument = operand.values[0].argument;
    }
  }
  Fail(error.fault(), argument, text.substr(colon));
}

Call CheckedNode(Graph& graph, const Operator& op, std::initializer_list<Operand> operands) {
  const Operand* by_param[kMaxParams] = {};
  ParamMask given = 0;
  for (int p = 0; const Operand& operand : operands) {
    if (!operand.is_default) {
      by_param[p] = &operand;
      given |= BitOf(p);
    }
    ++p;
  }
  Call call = BindOperands(op, by_param);
  const ParamMask fresh = call.written & ~given;
  try {
    // Inference would replace the outputs that are given too.
    std::optional<Call> copy;
    Call& inferred = fresh != 0 && fresh != call.written ? copy.emplace(call) : call;
    CheckArguments(inferred, fresh != 0 ? Outputs::kInfer : Outputs::kCheck);
    for (const int p : ParamsIn(fresh)) {
      const TensorView& out = inferred.tensor(p, 0);
      call.tensors_of(p)[0] =
          graph.AddTemporary(IsHalf(out.dtype) ? kFloat32 : out.dtype, out.shape());
    }
    if (copy) CheckArguments(call, Outputs::kCheck);
  } catch (const Error& error) {
    RefuseAsOuter(error, op, operands);
  }
  return call;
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
  const Value& first = FirstValue(operands);
  Call call = CheckedNode(*first.graph, op, operands);
  const Value result = first.With(call.tensor(std::countr_zero(call.written), 0));
  first.graph->Append(std::move(call));
  return result;
}

std::vector<Value> AppendNodeOfMany(const Operator& op, std::initializer_list<Operand> operands) {
  const Value& first = FirstValue(operands);
  Call call = CheckedNode(*first.graph, op, operands);
  std::vector<Value> results;
  for (const int p : ParamsIn(call.written)) {
    for (const TensorView& view : call.tensors_of(p)) results.push_back(first.With(view));
  }
  first.graph->Append(std::move(call));
  return results;
}

Value Selected(const Value& value, int axis, int64_t index) {
  Shape shape = value.shape(), strides = std::span<const int64_t>(value.strides, value.rank);
  shape.erase(axis);
  strides.erase(axis);
  return value.With(Restrided(value, shape, strides, index * value.strides[axis]));
}

std::vector<Value> Members(const Value& first, std::span<const TensorView> list) {
  std::vector<Value> members;
  members.reserve(list.size());
  for (const TensorView& view : list) members.push_back(first.With(view));
  return members;
}

Value ValueOf(Graph& graph, const Call& call, int p) {
  return call.uses_tensors_of(p) ? Value{call.tensor(p, 0), &graph, call.param(p).name} : Value{};
}

void Deliver(const Operator& copy, const Value& result, Call& call, int p, Outputs outputs) {
  if (!call.writes(p)) return;
  TensorView& out = call.tensors_of(p)[0];
  if (outputs == Outputs::kCheck) {
    // In a user's graph, an input may be another part of the output's buffer.
    if (result.data() != out.data()) AppendNode(copy, {ValueOf(*result.graph, call, p), result});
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
