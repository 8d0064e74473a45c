#include "backend/cpu/sequences/kernels.h"
#include "ops/products/split_heads.h"
#include "ops/recurrent/cells.h"
#include "ops/recurrent/gru_cell.h"
#include "ops/recurrent/layers.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops::recurrent;

constexpr auto kOperators = ops::RecordsOf(
    OperatorList<LSTM, LstmBackward, GRU, GRUBackward, ThnnFusedLstmCell, ThnnFusedLstmCellBackward,
                 ThnnFusedGruCell, ThnnFusedGruCellBackward, ops::TransformBiasRescaleQkv>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"cells", CellProblem::kEngine, kCpu, &cpu::PlanCell},
    {"recurrence", RecurrenceProblem::kEngine, kCpu, &cpu::PlanRecurrence},
    {"recurrence_gradient", RecurrenceGradientProblem::kEngine, kCpu, &cpu::PlanRecurrenceGradient},
    {"split_heads", SplitHeadsProblem::kEngine, kCpu, &cpu::PlanSplitHeads, nullptr,
     &cpu::WhyNotSplitHeads},
};

}  // namespace

constinit const Family families::kRecurrent = {"recurrent", kOperators, kKernels};

}  // namespace opsnn
