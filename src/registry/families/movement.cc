#include "backend/cpu/movement/kernels.h"

#include "ops/catalog.h"
#include "ops/movement/borders.h"
#include "ops/movement/copies.h"
#include "ops/movement/generated.h"
#include "ops/movement/indexed.h"
#include "ops/movement/paddings.h"
#include "ops/movement/scatters.h"
#include "ops/movement/subscripts.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops;
using namespace ops::movement;

constexpr auto kOperators =
    RecordsOf(OperatorList<Cast, InplaceCopy, ForeachCopy, Cat, Stack, Permute, Slice, Repeat,
                           RepeatInterleaveIntWithDim, Roll, ConstantPadNd, ReflectionPad1d, Tril,
                           Inplace<Tril>, Triu, Inplace<Triu>, InplaceIndexFillTensor, IndexSelect,
                           GatherV2, Gather, ScatterAdd, IndexCopy, Inplace<IndexCopy>, Index,
                           IndexPutImpl, Embedding, EmbeddingDenseBackward, Arange, InplaceUniform,
                           InplaceNormal, DropoutGenMask, DropoutDoMask, KeepMask>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"copy_boxes", CopyProblem::kEngine, kCpu, &cpu::PlanCopy},
    {"gather", GatherProblem::kEngine, kCpu, &cpu::PlanGather},
    {"joint_gather", JointGatherProblem::kEngine, kCpu, &cpu::PlanJointGather},
    {"scatter_rows", ScatterProblem::kEngine, kCpu, &cpu::PlanRowCopies, nullptr,
     &cpu::WhyNoRowCopies},
    {"merge_sorted_rows", ScatterProblem::kEngine, kCpu, &cpu::PlanSortedRows, nullptr,
     &cpu::WhyNoSortedRows},
    {"scatter_lanes", ScatterProblem::kEngine, kCpu, &cpu::PlanLanes},
    {"joint_scatter_rows", JointScatterProblem::kEngine, kCpu, &cpu::PlanRowCopies, nullptr,
     &cpu::WhyNoRowCopies},
    {"joint_sorted_rows", JointScatterProblem::kEngine, kCpu, &cpu::PlanSortedRows, nullptr,
     &cpu::WhyNoSortedRows},
    {"joint_scatter_lanes", JointScatterProblem::kEngine, kCpu, &cpu::PlanLanes},
    {"generate", GenerateProblem::kEngine, kCpu, &cpu::PlanGenerate},
    {"keep_mask", KeepMaskProblem::kEngine, kCpu, &cpu::PlanKeepMask},
    {"dropout", DropoutProblem::kEngine, kCpu, &cpu::PlanDropout},
};

}  // namespace

constinit const Family families::kMovement = {"movement", kOperators, kKernels};

}  // namespace opsnn
