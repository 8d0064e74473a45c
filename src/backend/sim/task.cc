#include "backend/sim/task.h"

#include "backend/sim/device.h"
#include "backend/sim/ledger/ledger.h"
#include "backend/sim/report.h"
#include "core/error.h"
#include "core/shape.h"
#include "engine/scalars.h"
#include "engine/separated_call.h"
#include "math/float_mode.h"

namespace opsnn::sim {
namespace {

// About a second's worth: an explanation should come quickly, whatever the shape.
constexpr int64_t kExplainPatience = 10'000'000;

// Lays the workspace tensors side by side from `start`, which may be null. Returns their bytes.
int64_t PlaceWorkspace(GlobalTensors& tensors, std::byte* start, int64_t block_bytes) {
  int64_t bytes = 0;
  for (GlobalTensor& tensor : tensors) {
    if (tensor.role != GlobalTensor::Role::kWorkspace) continue;
    tensor.data = start != nullptr ? start + bytes : nullptr;
    bytes += RoundUp(tensor.size() * SizeOf(tensor.dtype), block_bytes);
  }
  return bytes;
}

}  // namespace

SimulatedTask::SimulatedTask(const Settings& settings, Device& device)
    : settings_(settings), profile_(ProfileOf(device)) {}

void SimulatedTask::ReserveWorkspace(const Call& call) {
  BoundKernel kernel = Bind(call);
  workspace_bytes_ = PlaceWorkspace(kernel.tensors, nullptr, profile_.block_bytes);
}

Program SimulatedTask::ProgramOf(const Call& call, BoundKernel kernel) const {
  return {call, settings_, profile_, launch_, std::move(kernel)};
}

void SimulatedTask::Run(const Call& call, void* workspace) {
  const FloatMode mode(Subnormals::kKeep);
  const TraceScope scope(settings_.trace, call.op->name, "simulating");
  if (!rehearsal_) rehearsal_ = Rehearse(ProgramOf(call, Bind(call)));
  if (settings_.trace != nullptr) AddToTrace(call, profile_, *rehearsal_, *settings_.trace);
  Ledger* const ledger = Ledger::Of(settings_);
  try {
    if (const Finding* error = rehearsal_->findings.error()) Refuse(error->message);
    RunWithData(call, workspace);
  } catch (const Error& error) {
    if (ledger != nullptr)
      ledger->AddSimulated(call, label, profile_, launch_, *rehearsal_, error.what());
    throw;
  }
  if (ledger != nullptr) ledger->AddSimulated(call, label, profile_, launch_, *rehearsal_);
}

void SimulatedTask::RunWithData(const Call& call, void* workspace) {
  const SeparatedCall separated(call);
  Perform(separated.get(), Bind(separated.get()), workspace);
}

void SimulatedTask::Perform(const Call& call, BoundKernel kernel, void* workspace) const {
  // A changed plan may need more than the caller was told of in phase 1.
  const int64_t needed = PlaceWorkspace(kernel.tensors, nullptr, profile_.block_bytes);
  std::vector<std::byte> own(needed > workspace_bytes_ ? needed : 0, kPoison);
  PlaceWorkspace(kernel.tensors, own.empty() ? static_cast<std::byte*>(workspace) : own.data(),
                 profile_.block_bytes);
  sim::Perform(ProgramOf(call, std::move(kernel)));
}

void SimulatedTask::Explain(const Call& call, Json& explanation) {
  const Program program = ProgramOf(call, Bind(call));
  sim::Explain(program, Rehearse(program, kExplainPatience), explanation);
}

void SimulatedTask::Override(std::string_view field, int64_t value) {
  if (launch_.block_dim == 0)
    Refuse(field, ": expected a call with a plan, given one without elements");
  launch_.Override(field, value);
  has_own_block_dim_ |= field == "blockDim";
  if (!has_own_block_dim_) launch_.block_dim = CoresOfPlan();
  rehearsal_.reset();
}

BoundKernel FormulaTask::BindWith(const Call& call,
                                  std::span<const CoefficientArray> coefficients) const {
  return {StreamsOf(call, order_), [=, this](Core& core) { RunCore(core, coefficients); }};
}

void FormulaTask::RunWithData(const Call& call, void* workspace) {
  if (call.op->infer != nullptr) return SimulatedTask::RunWithData(call, workspace);
  CheckIntegerElements(call);
  std::vector<CoefficientArray> coefficients(PositionCount(call));
  if (!PrepareCoefficients(call, coefficients)) return;
  Perform(call, BindWith(call, coefficients), workspace);
  AdvanceCounters(call);
}

}  // namespace opsnn::sim
