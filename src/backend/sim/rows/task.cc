// Plans the jobs of a call, and lays them out in stages. The launch has the plan of the largest
// job; the others are planned to fit beside it.
#include "backend/sim/task.h"

#include <map>
#include <set>
#include <utility>

#include "backend/sim/rows/kernel.h"
#include "backend/sim/rows/kernels.h"

namespace opsnn::sim {
namespace {

double ElementsIn(const RowJob& job) {
  return static_cast<double>(job.rows) * static_cast<double>(job.length);
}

bool SumsColumns(const RowOperand& operand) {
  return operand.kind == RowOperand::kColumns && operand.writes;
}

// Whether cores may add to the job's results. In 16 bits each addition would round.
bool TakesAdditions(const RowWork& work, const RowJob& job) {
  if (!job.can_add && !job.Writes(RowOperand::kColumns)) return false;
  return std::ranges::all_of(job.operands, [&](const RowOperand& operand) {
    if (!operand.writes || operand.kind == RowOperand::kElements) return true;
    const DType dtype = work.tensors[operand.tensor].dtype;
    return dtype == kFloat32 || dtype == kFloat64 || dtype == kInt64;
  });
}

// Adds the job that clears what the cores add to, or the one that merges their sums of columns.
void AddMergingOf(RowWork& work, size_t lead, const RowLayout& layout, Merge merge) {
  RowJob& job = work.jobs[lead];
  const bool adds = merge == Merge::kAtomicAdd;
  const int64_t shape[] = {layout.BandsBefore(job.rows), job.length};
  std::vector<RowWork::Sum> sums;
  for (RowOperand& operand : job.operands) {
    if (!SumsColumns(operand) && !(adds && job.can_add && operand.writes)) continue;
    const int out = operand.tensor;
    if (!adds) {
      operand.tensor =
          AddTensor(work.tensors,
                    WorkspaceOf("the partial sums of " + work.tensors[out].name, kFloat64, shape));
    }
    operand.dtype = work.tensors[operand.tensor].dtype;
    sums.push_back({adds ? -1 : operand.tensor, out});
  }
  if (sums.empty()) return;
  job.name = adds ? "atomic addition" : "partial results";
  work.AddSums(adds ? "clearing" : "cross-core merge of the columns",
               work.tensors[sums[0].out].size(), adds ? 0 : shape[0], sums);
  if (adds) work.job().phase = -1;
}

// A core may read an input after another has stored its results, so one that is also an output is
// copied aside.
std::vector<std::vector<std::byte>> SeparateRowInputs(GlobalTensors& tensors) {
  std::set<const std::byte*> outputs;
  for (const GlobalTensor& tensor : tensors) {
    if (tensor.role != GlobalTensor::Role::kInput && tensor.data != nullptr)
      outputs.insert(tensor.data);
  }
  std::vector<std::vector<std::byte>> copies;
  for (GlobalTensor& tensor : tensors) {
    if (tensor.role != GlobalTensor::Role::kInput || !outputs.contains(tensor.data)) continue;
    std::byte* const copy = copies.emplace_back(tensor.size() * SizeOf(tensor.dtype)).data();
    ReadBox(tensor, AllOf(tensor, 0), copy);
    tensor.data = copy;
    int64_t stride = 1;
    for (size_t k = tensor.axes.size(); k-- > 0; stride *= tensor.axes[k].size()) {
      tensor.axes[k] = PlainAxis(tensor.axes[k].size(), stride);
    }
  }
  return copies;
}

class RowWorkTask final : public SimulatedTask {
 public:
  RowWorkTask(const Call& call, const Settings& settings, Device& device, RowRestater* restate)
      : SimulatedTask(settings, device), restate_(restate) {
    RowWork work = Restated(call);
    if (work.jobs.empty()) return;
    const auto weight = [](const RowJob& job) {
      return ElementsIn(job) + static_cast<double>(job.rows);
    };
    lead_ = std::ranges::max_element(work.jobs, {}, weight) - work.jobs.begin();
    const RowJob& lead = work.jobs[lead_];
    rows_ = lead.rows;
    plan_ = PlanFor(work, lead, profile_.cores);
    launch_ = plan_.ToLaunch(lead, profile_,
                             TakesAdditions(work, lead) && settings.enabled(Switch::kAtomicAdd));
    if (HasCompany(work, lead))
      launch_.notes.emplace_back("The plan is that of the largest tensor in the list.");
    const RowLayout layout(lead, plan_, profile_);
    must_read_twice_ = !layout.keeps;

    AddMergingOf(work, lead_, layout, Merge::kReplace);
    std::map<int, int64_t> by_phase;
    for (size_t j = 0; j < work.jobs.size(); ++j) {
      const RowJob& job = work.jobs[j];
      if (j == lead_ && !HasCompany(work, job)) continue;
      by_phase[job.phase] += PlanFor(work, job, profile_.cores).CoresFor(job.rows);
      other_cores_ = std::clamp(by_phase[job.phase], other_cores_, profile_.cores);
    }
    launch_.block_dim = CoresOfPlan();
  }

  double Flops(const Call& call) const override {
    double flops = 0;
    for (const RowJob& job : Restated(call).jobs)
      flops += ElementsIn(job) * (job.flops.gather + job.flops.write);
    return flops;
  }

 private:
  RowWork Restated(const Call& call) const {
    RowWork work(call, settings_);
    restate_(work);
    std::erase_if(work.jobs, [](const RowJob& job) {
      return job.rows == 0 || std::ranges::none_of(job.operands, &RowOperand::writes);
    });
    return work;
  }

  static bool HasCompany(const RowWork& work, const RowJob& job) {
    return (&job != &work.jobs.front() && (&job - 1)->phase == job.phase) ||
           (&job != &work.jobs.back() && (&job + 1)->phase == job.phase);
  }

  // Jobs that share queues leave room for each other's larger ones.
  RowPlan PlanFor(const RowWork& work, const RowJob& job, int64_t cores) const {
    HardwareProfile profile = profile_;
    profile.cores = std::min(cores, profile.cores);
    return RowPlan::Make(job, profile, BufferCount(), HasCompany(work, job) ? 1.0 / 3 : 1);
  }

  int64_t CoresOfPlan() const override {
    return std::max(plan_.As(launch_).CoresFor(rows_), other_cores_);
  }

  BoundKernel Bind(const Call& call) const override { return BindTo(Restated(call)); }

  void RunWithData(const Call& call, void* workspace) override {
    RowWork work = Restated(call);
    if (work.check) work.check();
    const auto copies = SeparateRowInputs(work.tensors);
    Perform(call, BindTo(std::move(work)), workspace);
  }

  // Says what must be read, and by which stores the cores' shares are judged.
  void Declare(const PlacedRowJob& placed, GlobalTensors& tensors) const {
    const RowJob& job = placed.job;
    const RowLayout& layout = placed.layout;
    if (job.read_whole >= 0) {
      const bool twice = job.gathers && job.writes_pieces() && (layout.merges || must_read_twice_);
      tensors[job.operands[job.read_whole].tensor].reads =
          twice ? GlobalTensor::Coverage::kAtLeastOnce : GlobalTensor::Coverage::kExactlyOnce;
    }
    const auto shown = std::ranges::find_if(job.operands, [](const RowOperand& operand) {
      return operand.kind == RowOperand::kElements && operand.writes;
    });
    if (shown != job.operands.end()) tensors[shown->tensor].shows_shares = true;
  }

  BoundKernel BindTo(RowWork work) const {
    BoundKernel kernel;
    if (work.jobs.empty()) return kernel;
    RowPlan lead_plan = plan_.As(launch_);
    if (!lead_plan.splits_rows && work.jobs[lead_].can_add) lead_plan.atomic_merge = 0;
    const Merge merge = lead_plan.atomic_merge != 0 ? Merge::kAtomicAdd : Merge::kReplace;
    AddMergingOf(work, lead_, RowLayout(work.jobs[lead_], lead_plan, profile_), merge);

    std::map<int, std::vector<PlacedRowJob>> phases;
    int64_t next_core = lead_plan.CoresFor(rows_);
    for (size_t j = 0; j < work.jobs.size(); ++j) {
      const RowJob& job = work.jobs[j];
      const RowPlan plan = j == lead_ ? lead_plan : PlanFor(work, job, launch_.block_dim);
      PlacedRowJob& placed = phases[job.phase].emplace_back(
          PlacedRowJob{job, RowLayout(job, plan, profile_), j == lead_ ? merge : Merge::kReplace});
      if (j != lead_ && HasCompany(work, job)) {
        placed.first_core = std::exchange(next_core, next_core + plan.CoresFor(job.rows));
      }
      if (const RowLayout& layout = placed.layout; layout.merges) {
        const int64_t slots =
            std::min(layout.TilesBefore(job.rows), kMaxExtentBytes / profile_.cores) * layout.parts;
        int64_t count = 0;
        if (__builtin_mul_overflow(slots, layout.slot, &count)) count = INT64_MAX;
        placed.partials = work.Workspace("the workspace", count);
      }
      Declare(placed, work.tensors);
      const int64_t results = job.Writes(RowOperand::kElements) ? job.length : 1;
      kernel.grain = std::max(kernel.grain, std::min(plan.grain, job.rows) * results);
    }

    std::vector<std::pair<int, bool>> stages;
    for (const auto& [phase, jobs] : phases) {
      const bool merges =
          std::ranges::any_of(jobs, [](const PlacedRowJob& each) { return each.layout.merges; });
      const std::string& name = jobs.front().job.name;
      const std::string prefix = phase == work.jobs[lead_].phase ? "" : name + ": ";
      stages.emplace_back(phase, false);
      kernel.stages.push_back(merges ? prefix + "partial results" : name);
      if (!merges) continue;
      stages.emplace_back(phase, true);
      kernel.stages.push_back(prefix + "cross-core merge");
    }
    if (stages.size() == 1) kernel.stages.clear();
    kernel.tensors = std::move(work.tensors);
    kernel.run = [this, stages, phases = std::move(phases)](Core& core) {
      if (core.index() == 0 && core.stage() == 0) CheckLaunch(core);
      RunRowJobs(core, phases.at(stages[core.stage()].first), stages[core.stage()].second);
    };
    return kernel;
  }

  void CheckLaunch(Core& core) const {
    core.ReadEntries();
    if (launch_.tiling_key <= RowPlan::kSplitRows) return;
    core.machine().findings.Stop(
        Problem::kPlanLayout, {.core = core.index(), .buffer = "plan"},
        Concat("tilingKey ", launch_.tiling_key,
               " selects no kernel: 0 takes whole rows, and 1 splits them"));
  }

  RowRestater* restate_;
  size_t lead_ = 0;  // Among the jobs. The next three are its own.
  int64_t rows_ = 0;
  RowPlan plan_;
  bool must_read_twice_ = false;
  int64_t other_cores_ = 0;  // What the other jobs can use.
};

}  // namespace

std::shared_ptr<Task> PlanRowWork(const Call& call, const Settings& settings, Device& device,
                                  RowRestater* restate) {
  auto task = std::make_shared<RowWorkTask>(call, settings, device, restate);
  task->ReserveWorkspace(call);
  return task;
}

}  // namespace opsnn::sim
