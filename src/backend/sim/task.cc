#include "backend/sim/task.h"

#include "backend/sim/report.h"
#include "core/error.h"
#include "engine/scalars.h"
#include "engine/separated_call.h"
#include "math/float_mode.h"

namespace opsnn::sim {
namespace {

// About a second's worth: an explanation should come quickly, whatever the shape.
constexpr int64_t kExplainPatience = 10'000'000;

}  // namespace

Program SimulatedTask::ProgramFor(const Call& call, void* workspace,
                                  std::span<const CoefficientArray> coefficients) const {
  return {call,     profile_,
          launch_,  TensorsOf(call, workspace),
          Stages(), [=, this](Core& core) { RunCore(core, coefficients); }};
}

void SimulatedTask::Run(const Call& call, void* workspace) {
  const FloatMode mode(Subnormals::kKeep);
  const TraceScope scope(settings_.trace, call.op->name, "simulating");
  const Program without_data = ProgramFor(call, nullptr, {});
  if (!rehearsal_) rehearsal_ = Rehearse(without_data);
  if (settings_.trace != nullptr) AddToTrace(without_data, *rehearsal_, *settings_.trace);
  if (const Finding* error = rehearsal_->findings.error()) Refuse(error->message);

  if (call.op->infer != nullptr)
    return Perform(ProgramFor(SeparatedCall(call).get(), workspace, {}));
  CheckIntegerElements(call);
  std::vector<CoefficientArray> coefficients(PositionCount(call));
  if (!PrepareCoefficients(call, coefficients)) return;
  Perform(ProgramFor(call, workspace, coefficients));
  AdvanceCounters(call);
}

void SimulatedTask::Explain(const Call& call, Json& explanation) {
  const Program program = ProgramFor(call, nullptr, {});
  sim::Explain(program, Rehearse(program, kExplainPatience), explanation);
}

void SimulatedTask::Override(std::string_view field, int64_t value) {
  if (launch_.block_dim == 0)
    Refuse(field, ": expected a call with a plan, given one without elements");
  launch_.Override(field, value);
  rehearsal_.reset();
}

}  // namespace opsnn::sim
