#include "backend/cpu/steps/kernels.h"
#include "ops/catalog.h"
#include "ops/optim/list.h"
#include "ops/optim/options.h"
#include "registry/families.h"

namespace opsnn {
namespace {

constexpr auto kOperators = ops::RecordsOf(ops::Optimizers() + ops::StepsWithOptions());

constexpr Kernel kKernels[] = {
    {"step_blocks", StepProblem::kEngine, DeviceKind::kCpu, &cpu::PlanStep},
    {"muon", MuonProblem::kEngine, DeviceKind::kCpu, &cpu::PlanMuon},
    {"adafactor", AdafactorProblem::kEngine, DeviceKind::kCpu, &cpu::PlanAdafactor},
    {"grad_norm", GradNormProblem::kEngine, DeviceKind::kCpu, &cpu::PlanGradNorm},
};

}  // namespace

constinit const Family families::kOptimizers = {"optimizers", kOperators, kKernels};

}  // namespace opsnn
