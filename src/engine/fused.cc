#include "engine/fused.h"

namespace opsnn {
namespace {

// The kernels read an element of every operand before they write that of any result.
constexpr Param kOperands = Input("operands", "what the program reads").List().SafeIfSame();
constexpr Param kResults = Output("results", "what the program writes").List();

constexpr AnyLowering kProgramLowering{kProgramEngine};

// Having an `infer`, its lists are not held to a formula's rule of one position at a time.
constexpr Operator kBareProgram = [] {
  Operator op{{.name = "Program", .prefix = "opsnn", .dtypes = kReals}};
  op.infer = [](Call& /*call*/, Outputs /*outputs*/) {};
  return op;
}();

struct FusedOperator : Operator {
  std::vector<Param> own_params;
  PointwiseProgram own_program;
};

}  // namespace

FusedCall Extend(const Call& call, std::initializer_list<AddedParam> added,
                 const AnyLowering* lowering, PointwiseProgram program) {
  const auto op = std::make_shared<FusedOperator>(FusedOperator{*call.op});
  FusedCall fused{op, call};
  Call& extended = fused.call;
  extended.op = op.get();
  op->own_params.reserve(call.op->params.size() + added.size());
  op->own_params.assign(call.op->params.begin(), call.op->params.end());
  for (const auto& [param, tensors] : added) {
    const int p = static_cast<int>(op->own_params.size());
    op->own_params.push_back(param);
    extended.arguments[p] = {extended.tensors.size(), tensors.size()};
    extended.tensors.insert(extended.tensors.end(), tensors.begin(), tensors.end());
    if (tensors.empty()) continue;
    extended.on |= BitOf(p);
    extended.used |= BitOf(p);
    if (param.writes) extended.written |= BitOf(p);
  }
  op->params = op->own_params;
  op->sorts = ParamSorts(op->params);
  op->own_program = std::move(program);
  op->program = op->own_program.outputs.empty() ? nullptr : &op->own_program;
  if (lowering != nullptr) op->lowering = lowering;
  op->compose = nullptr;
  op->in_place = false;
  return fused;
}

FusedCall Fuse(const Call& call, PointwiseProgram program, std::span<const TensorView> operands,
               std::span<const TensorView> results, const AnyLowering* lowering) {
  return Extend(call, {{kOperands, operands}, {kResults, results}}, lowering, std::move(program));
}

FusedCall ProgramCall(PointwiseProgram program, std::span<const TensorView> inputs,
                      std::span<const TensorView> outputs) {
  return Fuse({&kBareProgram}, std::move(program), inputs, outputs, &kProgramLowering);
}

}  // namespace opsnn
