#include "backend/sim/stream.h"

#include <algorithm>

#include "backend/sim/plugin.h"
#include "backend/sim/stream_pipeline.h"
#include "backend/sim/task.h"
#include "core/text.h"
#include "tiling/core_plans.h"

namespace opsnn::sim {
namespace {

using Rule = BufferBudget::Rule;

bool HasBudget(const Operator& op, Rule rule) {
  return !op.budgets.empty() && op.budgets.front().rule == rule;
}

const BufferBudget& BudgetOf(const Call& call) {
  return *std::ranges::find(call.op->budgets, call.tensors.front().dtype, &BufferBudget::dtype);
}

int64_t Depth(const Settings& settings) { return settings.enabled(Switch::kDoubleBuffer) ? 2 : 1; }

struct Choices {
  int64_t ub_per_element;
  int64_t buffer_num;
  int64_t tiling_key;
  std::string note;
};

template <class SomePlan>
class StreamTask final : public FormulaTask {
 public:
  StreamTask(const Call& call, const Settings& settings, Device& device, Choices choices)
      : FormulaTask(settings, device, WalkOrder::kMemory), pipeline_(call, settings) {
    // Built-in operators follow the general rule as it is taught, which starts cores off a block.
    problem_ = {.elements = ElementCount(call),
                .block_elements = profile_.block_bytes / pipeline_.NarrowestElement(),
                .ub_per_element = choices.ub_per_element,
                .whole_blocks = call.op->plugin != nullptr};
    if (problem_.elements == 0) return;
    launch_ = SomePlan::Make(problem_, profile_);
    launch_.buffer_num = choices.buffer_num;
    launch_.tiling_key = choices.tiling_key;
    launch_.notes.push_back(std::move(choices.note));
    compiled_key_ = choices.tiling_key;
  }

 private:
  void RunCore(Core& core, std::span<const CoefficientArray> coefficients) const override {
    SomePlan plan;
    core.ReadPlan(SomePlan::Layout(), &plan);
    if (launch_.tiling_key != compiled_key_) {
      core.machine().findings.Stop(
          Problem::kPlanLayout, {.core = core.index(), .buffer = "plan"},
          Concat("tilingKey ", launch_.tiling_key,
                 " selects no kernel for this dtype, whose key is ", compiled_key_));
    }
    pipeline_.Run(core, plan.ShareOf(core.index(), problem_), launch_.buffer_num, coefficients);
  }

  StreamPipeline pipeline_;
  TilingProblem problem_;
  int64_t compiled_key_ = 0;
};

}  // namespace

std::string_view WhyNoSlotBudget(const Operator& op) {
  return HasBudget(op, Rule::kSlots) ? "" : "the operator has no budget of slots";
}

std::string_view WhyNoUnitBudget(const Operator& op) {
  return HasBudget(op, Rule::kUnits) ? "" : "the operator has no budget of four-byte units";
}

std::shared_ptr<Task> PlanBigSmallCores(const Call& call, const Settings& settings,
                                        Device& device) {
  const BufferBudget& budget = BudgetOf(call);
  return std::make_shared<StreamTask<BigSmallPlan>>(
      call, settings, device,
      Choices{
          budget.cost * SizeOf(budget.dtype), 1, budget.tiling_key,
          Concat("The unified buffer is divided into ", budget.cost, " slots, single buffered.")});
}

std::shared_ptr<Task> PlanBlockFactor(const Call& call, const Settings& settings, Device& device) {
  const BufferBudget& budget = BudgetOf(call);
  return std::make_shared<StreamTask<BlockFactorPlan>>(
      call, settings, device,
      Choices{budget.cost * 4, Depth(settings), budget.tiling_key,
              Concat("An element costs ", budget.cost,
                     " four-byte units, and a tile holds at most 2048.")});
}

std::shared_ptr<Task> PlanGeneralRule(const Call& call, const Settings& settings, Device& device) {
  int64_t buffers = 0;
  int64_t bytes = 0;
  for (const Stream& stream : Streams(call)) {
    const int queues = (stream.reads ? 1 : 0) + (stream.writes ? 1 : 0);
    buffers += queues;
    bytes += queues * SizeOf(WidestDType(call, stream));
  }
  return std::make_shared<StreamTask<GeneralPlan>>(
      call, settings, device,
      Choices{bytes * Depth(settings), Depth(settings), 0,
              Concat("There are ", buffers,
                     " queues, one per tensor read and one per tensor written.")});
}

}  // namespace opsnn::sim
