#include "backend/sim/contraction/task.h"

#include "backend/sim/contraction/kernel.h"
#include "backend/sim/kernel_parts.h"

namespace opsnn::sim {
namespace {

std::string NoteOn(const ContractionPass& pass, const ContractionPlan& plan) {
  const Contraction& problem = pass.problem;
  const auto size = [&](Contraction::Role role) {
    return static_cast<int64_t>(problem.Volume(problem.sizes(), role, role));
  };
  if (!problem.has_terms()) {
    return Concat(pass.name.empty() ? "There" : Concat("For ", pass.name, ", there"),
                  " is nothing to multiply, and the vector unit alone makes the results.");
  }
  std::string note = Concat(pass.name.empty() ? "The " : Concat("For ", pass.name, ", the "),
                            problem.on_vector_unit ? "vector" : "matrix", " unit multiplies ",
                            size(Contraction::kRows), " x ", size(Contraction::kDepth), " by ",
                            size(Contraction::kDepth), " x ", size(Contraction::kColumns));
  const int64_t times = size(Contraction::kBatch) * std::max<int64_t>(std::ssize(pass.parts), 1);
  if (times > 1) note += Concat(", ", times, " times");
  note += Concat(", with sums in ", pass.sums, ".");
  if (const int64_t cores = plan.DepthCores(problem); cores > 1) {
    note += Concat(
        " Each sum is shared by ", cores, " cores, which ",
        plan.atomic_merge != 0 ? "add to the result atomically." : "merge in a second stage.");
  }
  return note;
}

void AddWorkspaces(ContractionPass& pass, const ContractionPlan& plan, int64_t most_cores,
                   GlobalTensors& tensors) {
  const Contraction& problem = pass.problem;
  std::vector<int64_t> shape;
  if (problem.windows) {
    for (const Contraction::Index& index : problem.left.axes) shape.push_back(index.size);
    pass.windows = pass.left;
    pass.left = AddTensor(tensors, WorkspaceOf("the columns", tensors[pass.windows].dtype, shape));
  }
  const int64_t cores = plan.DepthCores(problem);
  if (cores == 1 || plan.atomic_merge != 0) return;
  shape = {std::max<int64_t>(std::ssize(pass.parts), 1), std::min(cores, most_cores)};
  for (int l = 0; l < problem.result_loops(); ++l) shape.push_back(problem.loops[l].size);
  pass.partials = AddTensor(tensors, WorkspaceOf("the partial sums", pass.sums, shape));
}

}  // namespace

ContractionTask::ContractionTask(const Call& call, const Settings& settings, Device& device,
                                 ContractionPasses* passes)
    : SimulatedTask(settings, device), passes_(passes) {
  const ContractionChoices choices{BufferCount() > 1, settings.enabled(Switch::kAtomicAdd)};
  GlobalTensors tensors;
  std::vector<PlanEntry> entries;
  std::vector<std::string> notes;
  for (const ContractionPass& pass : passes(call, tensors)) {
    const ContractionPlan plan = PlanContraction(pass.problem, profile_, choices);
    for (PlanEntry& entry :
         plan.Entries(pass.problem, pass.name.empty() ? "" : pass.name + ".", profile_)) {
      entries.push_back(std::move(entry));
    }
    notes.push_back(NoteOn(pass, plan));
    problems_.push_back(pass.problem);
  }
  if (problems_.empty()) return;
  launch_ = Launch(entries, 0);
  launch_.block_dim = ContractionTask::CoresOfPlan();
  launch_.notes = std::move(notes);
}

double ContractionTask::Flops(const Call& call) const {
  GlobalTensors tensors;
  double terms = 0;
  for (const ContractionPass& pass : passes_(call, tensors)) {
    for (const Contraction& part :
         pass.parts.empty() ? std::span(&pass.problem, 1) : std::span(pass.parts)) {
      terms += part.Volume(part.sizes(), Contraction::kBatch, Contraction::kDepth);
    }
  }
  return 2 * terms;
}

std::vector<ContractionPlan> ContractionTask::PlansIn(std::span<const int64_t> values) const {
  std::vector<ContractionPlan> plans;
  plans.reserve(problems_.size());
  for (const Contraction& problem : problems_)
    plans.push_back(ContractionPlan::Read(problem, values, profile_));
  return plans;
}

int64_t ContractionTask::CoresOfPlan() const {
  int64_t cores = 0;
  for (const ContractionPlan& plan : PlansIn(launch_.Values()))
    cores = std::max(cores, plan.core_count());
  return cores;
}

BoundKernel ContractionTask::Bind(const Call& call) const {
  BoundKernel kernel;
  std::vector<ContractionPass> passes = passes_(call, kernel.tensors);
  const std::vector<ContractionPlan> plans = PlansIn(launch_.Values());
  std::vector<std::pair<size_t, ContractionStage>> stages;
  for (size_t p = 0; p < passes.size(); ++p) {
    AddWorkspaces(passes[p], plans[p], profile_.cores, kernel.tensors);
    const LoopSizes tile = ContractionLayout(problems_[p], plans[p], profile_).tile;
    const double sums = problems_[p].Volume(tile, Contraction::kBatch, Contraction::kColumns);
    kernel.grain = std::max(kernel.grain, static_cast<int64_t>(sums));
    for (const ContractionStage stage : StagesOf(problems_[p], plans[p])) {
      stages.emplace_back(p, stage);
      kernel.stages.push_back(Concat(passes[p].name, passes[p].name.empty() ? "" : ": ",
                                     kContractionStageNames[static_cast<int>(stage)]));
    }
  }
  if (stages.size() == 1) kernel.stages.clear();
  kernel.run = [this, stages, passes = std::move(passes)](Core& core) {
    const std::vector<ContractionPlan> own = PlansIn(ReadUnkeyedPlan(core));
    const size_t p = stages[core.stage()].first;
    RunContraction(core, passes[p], own[p], stages[core.stage()].second, BufferCount());
  };
  return kernel;
}

}  // namespace opsnn::sim
