#include "backend/cpu/reductions/kernels.h"

#include "ops/catalog.h"
#include "ops/reductions/list.h"
#include "registry/families.h"

namespace opsnn {
namespace {

constexpr auto kOperators = ops::RecordsOf(ops::Reductions());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"reduce_strips", Reduction::kEngine, kCpu, &cpu::PlanReduction},
    {"scan_lines", Scan::kEngine, kCpu, &cpu::PlanScan},
    {"rank_lines", Ranking::kEngine, kCpu, &cpu::PlanRanking},
};

}  // namespace

constinit const Family families::kReductions = {"reductions", kOperators, kKernels};

}  // namespace opsnn
