#include "backend/sim/rows.h"

#include "backend/sim/device.h"
#include "backend/sim/row_kernel.h"
#include "backend/sim/task.h"
#include "engine/lowering.h"
#include "engine/normalization.h"
#include "engine/reduction.h"

namespace opsnn::sim {
namespace {

using enum RowProblem::Role;

RowProblem Measured(RowProblem problem) {
  const TensorView& x = *problem.views[kX];
  for (int axis = 0; axis < x.rank; ++axis) {
    ((problem.axes >> axis & 1U) != 0 ? problem.length : problem.rows) *= x.dims[axis];
  }
  // An output without elements is left out, and with no output there is no work.
  for (const auto role : {kOut, kWeight, kBias, kResult, kSecondResult}) {
    if (problem.views[role] != nullptr && problem.views[role]->size == 0)
      problem.views[role] = nullptr;
  }
  if (!problem.views[kOut] && !problem.views[kResult] && !problem.views[kSecondResult])
    problem.rows = 0;
  return problem;
}

RowProblem SumRows(const Call& call) {
  const auto sum = Lower<Reduction>(call);
  RowProblem problem = Measured(
      {{sum.x.data(), nullptr, nullptr, nullptr, sum.out.data()}, sum.axes, sum.DTypeAt(0)});
  problem.formula = SumFormula(!IsFloat(problem.dtype),
                               sum.finish.mean ? static_cast<double>(problem.length) : 1);
  return problem;
}

RowProblem SoftmaxRows(const Call& call) {
  const auto softmax = Lower<SoftmaxProblem>(call);
  return Measured(
      {{softmax.x, softmax.out}, 1U << softmax.axis, kFloat64, SoftmaxFormula(softmax.log)});
}

RowProblem LayerNormRows(const Call& call) {
  const auto norm = Lower<LayerNormProblem>(call);
  return Measured({{norm.x, norm.out, norm.weight, norm.bias, norm.mean, norm.rstd},
                   kAllAxes << norm.first_axis,
                   kFloat64,
                   LayerNormFormula(norm.eps)});
}

class RowTask final : public SimulatedTask {
 public:
  using Restate = RowProblem (*)(const Call&);

  RowTask(const Call& call, const Settings& settings, Device& device, Restate restate)
      : SimulatedTask(settings, device), restate_(restate) {
    const RowProblem problem = restate(call);
    if (problem.rows == 0) return;
    const int64_t depth = settings.enabled(Switch::kDoubleBuffer) ? 2 : 1;
    int64_t bytes[kRoles] = {}, buffers = 1, narrowest = 8;
    for (int role = 0; role < RowProblem::kRoles; ++role) {
      if (problem.views[role] == nullptr) continue;
      const int64_t size = SizeOf(problem.views[role]->dtype);
      bytes[role] = depth * size;
      buffers += depth;
      narrowest = std::min(narrowest, size);
    }
    const RowTilingProblem tiling{.rows = problem.rows,
                                  .length = problem.length,
                                  .block_elements = profile_.block_bytes / narrowest,
                                  .ub_per_element = bytes[kX] + bytes[kOut],
                                  .ub_per_column = bytes[kWeight] + bytes[kBias],
                                  .ub_per_result = bytes[kResult] + bytes[kSecondResult],
                                  .buffers = buffers};
    const RowPlan plan = RowPlan::Make(tiling, profile_);
    launch_ = plan.ToLaunch(tiling);
    launch_.buffer_num = depth;
    if (plan.coresPerRow > 1) partials_ = launch_.block_dim * RowPlan::SlotNumbers(profile_);
  }

  double Flops(const Call& call) const override {
    const RowProblem problem = restate_(call);
    const RowFlops flops = problem.formula->flops();
    return static_cast<double>(problem.views[kX]->size) * (flops.gather + flops.apply);
  }

 private:
  BoundKernel Bind(const Call& call) const override {
    const RowProblem problem = restate_(call);
    BoundKernel kernel{.run = [this](Core& core) { RunCore(core); }, .grain = problem.length};
    for (int role = 0; role < RowProblem::kRoles; ++role) {
      const TensorView* view = problem.views[role];
      if (view == nullptr) continue;
      const uint32_t fastest = role <= kOut ? problem.axes : 0;
      GlobalAxis walk;
      for (const uint32_t chosen : {fastest, ~fastest}) {
        for (int axis = view->rank - 1; axis >= 0 && view->size > 0; --axis) {
          if ((chosen >> axis & 1U) != 0) walk.Add(view->dims[axis], {view->strides[axis]});
        }
      }
      walk.Merge();
      kernel.tensors.push_back(ArgumentOf(call, *view, {view->size > 0 ? walk : PlainAxis(0, 0)}));
      if (role == kX && problem.rows > 0)
        kernel.tensors.back().reads = GlobalTensor::Coverage::kExactlyOnce;
    }
    kernel.tensors.push_back(WorkspaceOf("the workspace", kFloat64, {&partials_, 1}));
    if (launch_.tiling_key == RowPlan::kSplitRows)
      kernel.stages = {"partial results", "cross-core merge"};
    return kernel;
  }

  void RunCore(Core& core) const {
    RowPlan plan;
    core.ReadPlan(RowPlan::Layout(), &plan);
    if (launch_.tiling_key > RowPlan::kSplitRows) {
      core.machine().findings.Stop(
          Problem::kPlanLayout, {.core = core.index(), .buffer = "plan"},
          Concat("tilingKey ", launch_.tiling_key,
                 " selects no kernel: 0 takes whole rows, and 1 splits them"));
    }
    RunRows(core, restate_(core.machine().call), plan, cpu::LoopsFor(settings_.isa));
  }

  Restate restate_;
  int64_t partials_ = 0;  // The numbers in the workspace.
};

}  // namespace

std::string_view WhyNotSum(const Operator& op) {
  return op.name == "ReduceSum" || op.name == "Mean" ? "" : "the operator is not a sum or a mean";
}

std::shared_ptr<Task> PlanSum(const Call& call, const Settings& settings, Device& device) {
  return Plan<RowTask, &SumRows>(call, settings, device);
}

std::shared_ptr<Task> PlanSoftmax(const Call& call, const Settings& settings, Device& device) {
  return Plan<RowTask, &SoftmaxRows>(call, settings, device);
}

std::shared_ptr<Task> PlanLayerNorm(const Call& call, const Settings& settings, Device& device) {
  return Plan<RowTask, &LayerNormRows>(call, settings, device);
}

}  // namespace opsnn::sim
