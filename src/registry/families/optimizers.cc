#include "backend/cpu/step.h"
#include "ops/catalog.h"
#include "ops/optim/list.h"
#include "ops/optim/options.h"
#include "registry/families.h"

namespace opsnn {
namespace {

template <class... Formulas, class... Others>
constexpr auto RecordsOfBoth(OperatorList<Formulas...>, OperatorList<Others...>) {
  return ops::RecordsOf(OperatorList<Formulas..., Others...>());
}

constexpr auto kOperators = RecordsOfBoth(ops::Optimizers(), ops::StepsWithOptions());

constexpr Kernel kKernels[] = {
    {"step_blocks", StepProblem::kEngine, DeviceKind::kCpu, &cpu::PlanStep},
    {"grad_norm", GradNormProblem::kEngine, DeviceKind::kCpu, &cpu::PlanGradNorm},
};

}  // namespace

constinit const Family families::kOptimizers = {"optimizers", kOperators, kKernels};

}  // namespace opsnn
