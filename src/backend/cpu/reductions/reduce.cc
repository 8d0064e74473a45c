// Runs the reductions of a whole call in one parallel region.
#include "backend/cpu/reductions/job.h"
#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/task.h"

namespace opsnn::cpu {
namespace {

class ReductionTask final : public CpuTask {
 public:
  ReductionTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const Reduction problem = LowerReduction(call);
    entries_.reserve(problem.x.size());
    int64_t shares = 0, cost = 0;
    for (size_t position = 0; position < problem.x.size(); ++position) {
      Entry& entry = entries_.emplace_back(problem, position, settings, team_);
      const int64_t units = entry.job.plan().units;
      if (problem.x.size() > 1) entry.weight += entry.job.cost() / units / kTermsPerShare;
      entry.first_share = shares;
      entry.partials = scratch_bytes_;
      shares += units * entry.weight;
      scratch_bytes_ += entry.job.partial_bytes();
      cost = std::min(cost + entry.job.cost(), team_ * kLeastTermsPerThread);
    }
    const int64_t threads = std::min(cost / kLeastTermsPerThread, shares);
    split_ = {shares, static_cast<int>(std::max<int64_t>(threads, 1))};
  }

  double Flops(const Call& /*call*/) const override {
    double flops = 0;
    for (const Entry& entry : entries_) {
      flops += static_cast<double>(entry.job.outputs()) * static_cast<double>(entry.job.terms());
    }
    return flops;
  }

 private:
  // The units of a list differ in size, so threads divide shares, of which a unit weighs several.
  static constexpr int64_t kTermsPerShare = 1024;

  struct Entry {
    Entry(const Reduction& problem, size_t position, const Settings& settings, int team)
        : job(problem, position, settings, team) {}

    // The first unit that starts at or after a share.
    int64_t UnitAt(int64_t share) const {
      if (share <= first_share) return 0;
      return std::min(CeilDiv(share - first_share, weight), job.plan().units);
    }

    ReductionJob job;
    int64_t weight = 1;
    int64_t first_share = 0;
    int64_t partials = 0;  // Their offset in the scratch memory.
  };

  void Compute(const Call& call, std::byte* scratch) override {
    const Reduction problem = LowerReduction(call);
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (const Entry& entry : entries_) {
        for (int64_t unit = entry.UnitAt(first), last = entry.UnitAt(end); unit < last; ++unit) {
          entry.job.RunUnit(problem, unit, scratch + entry.partials);
        }
      }
    });
    for (const Entry& entry : entries_) entry.job.Merge(problem, scratch + entry.partials);
    for (const Entry& entry : entries_) entry.job.WriteMerged(problem, scratch + entry.partials);
  }

  Description Describe(const Call& /*call*/) const override {
    const ReductionJob& job = entries_.front().job;
    const CpuReductionPlan& plan = job.plan();
    Description description{.split = split_};
    description.plan.Add("outputs", job.outputs())
        .Add("termsPerOutput", job.terms())
        .Add("outputsPerStrip", plan.strip)
        .Add("segments", plan.segments)
        .Add("termsPerSegment", std::min(plan.segment, job.terms()));
    std::vector<std::string>& notes = description.notes;
    if (entries_.size() > 1) {
      notes.push_back(Concat("The plan is that of the first of ", entries_.size(),
                             " tensors, which share one parallel region."));
    }
    notes.push_back(Concat("The loop runs along ",
                           job.walk().by_columns ? "neighbouring outputs" : "each output's terms",
                           " in ", job.lane(), ", and reads ",
                           job.reads_in_place() ? "the input where it lies." : "gathered tiles."));
    if (job.prologue() != nullptr) notes.emplace_back(job.prologue()->note());
    if (plan.segments > 1) {
      notes.push_back(Concat("There are few outputs, so their terms are cut at ", plan.segments - 1,
                             " fixed places and the partial results are merged in order."));
    }
    return description;
  }

  std::vector<Entry> entries_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanReduction(const Call& call, const Settings& settings, Device& device) {
  return Plan<ReductionTask>(call, settings, device);
}

}  // namespace opsnn::cpu
