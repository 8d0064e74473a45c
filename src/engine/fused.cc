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

void AppendList(Call& call, int p, std::span<const TensorView> tensors) {
  call.arguments[p] = {call.tensors.size(), tensors.size()};
  call.tensors.insert(call.tensors.end(), tensors.begin(), tensors.end());
  if (tensors.empty()) return;
  call.on |= BitOf(p);
  call.used |= BitOf(p);
  if (call.param(p).writes) call.written |= BitOf(p);
}

}  // namespace

FusedCall Fuse(const Call& call, const AnyLowering& lowering, PointwiseProgram program,
               std::span<const TensorView> operands, std::span<const TensorView> results) {
  const auto op = std::make_shared<FusedOperator>(FusedOperator{*call.op});
  op->own_params.reserve(call.param_count() + 2);
  op->own_params.assign(call.op->params.begin(), call.op->params.end());
  op->own_params.insert(op->own_params.end(), {kOperands, kResults});
  op->own_program = std::move(program);
  op->params = op->own_params;
  op->sorts = ParamSorts(op->params);
  op->program = &op->own_program;
  op->lowering = &lowering;
  op->compose = nullptr;
  op->in_place = false;

  FusedCall fused{op, call};
  fused.call.op = op.get();
  fused.call.tensors.reserve(call.tensors.size() + operands.size() + results.size());
  AppendList(fused.call, call.param_count(), operands);
  AppendList(fused.call, call.param_count() + 1, results);
  return fused;
}

FusedCall ProgramCall(PointwiseProgram program, std::span<const TensorView> inputs,
                      std::span<const TensorView> outputs) {
  return Fuse({&kBareProgram}, kProgramLowering, std::move(program), inputs, outputs);
}

}  // namespace opsnn
