#include "engine/program.h"

#include "engine/broadcast.h"
#include "math/float_mode.h"

namespace opsnn {
namespace {

bool CopiesThroughFloat32(DType from, DType to) {
  // A copy within one dtype keeps every bit, such as the payload of a 16-bit NaN.
  if (from == to) return from == kFloat32;
  if (!kNumbersAndBool.contains(from) || !kNumbersAndBool.contains(to)) return false;
  const bool exact = from == kFloat32 || SizeOf(from) <= 2;
  return exact || to == kFloat32;
}

}  // namespace

int FlopsOf(const PointwiseProgram& program) {
  int flops = 0;
  for (const PointwiseProgram::Step& step : program.steps) {
    if (!IsCopy(*step.op)) flops += step.op->count_flops(step.on);
  }
  return flops;
}

bool CanBeStep(const Call& call) {
  const Operator& op = *call.op;
  if (op.plugin != nullptr) return false;
  if (IsCopy(op)) {
    const auto dtype = [&](ParamMask one) { return call.tensor(std::countr_zero(one), 0).dtype; };
    return CopiesThroughFloat32(dtype(call.used & ~call.written), dtype(call.written));
  }
  if (!op.has_formula() || op.lowering != nullptr || !HasSteps(op, op.params)) return false;
  const DType dtype = ComputeDType(call, 0);
  return dtype == kFloat32 || IsHalf(dtype);
}

PointwiseProgram::Step StepOf(const Call& call) {
  PointwiseProgram::Step step{call.op, call.on};
  step.operands.fill(PointwiseProgram::kNoValue);
  if (IsCopy(*call.op)) return step;
  const FloatMode mode(Subnormals::kKeep);
  PrepareCoefficients(call, {&step.coefficients, 1});
  return step;
}

}  // namespace opsnn
