#include "backend/cpu/movement/kernels.h"
#include "ops/movement/bags.h"
#include "ops/movement/index_composites.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops;
using namespace ops::movement;

constexpr auto kOperators = RecordsOf(
    OperatorList<GatherV3, GatherNd, Take, InplacePut, Scatter, Inplace<Scatter>, ScatterValue,
                 Inplace<ScatterValue>, ScatterReduce, Inplace<ScatterReduce>, ScatterNd,
                 ScatterNdUpdate, InplaceScatterUpdate, IndexAdd, IndexAddV2, IndexFill,
                 Inplace<IndexFill>, IndexFillTensor, InplaceMaskedFillTensor, InplaceMaskedScatter,
                 OneHot, EmbeddingBag, EmbeddingBagBackward, EmbeddingRenorm, CoalesceSparse>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"masked_scatter", MaskedScatterProblem::kEngine, kCpu, &cpu::PlanMaskedScatter},
    {"bags", BagProblem::kEngine, kCpu, &cpu::PlanBags},
    {"bag_gradient", BagGradientProblem::kEngine, kCpu, &cpu::PlanBagGradient},
};

}  // namespace

constinit const Family families::kIndexing = {"movement", kOperators, kKernels};

}  // namespace opsnn
