#include "backend/cpu/movement/kernels.h"

#include "ops/catalog.h"
#include "ops/movement/borders.h"
#include "ops/movement/copies.h"
#include "ops/movement/generated.h"
#include "ops/movement/indexed.h"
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
                           GatherV2, Gather, ScatterAdd, InplaceIndexCopy, Index, IndexPutImpl,
                           Embedding, EmbeddingDenseBackward, Arange, InplaceUniform, InplaceNormal,
                           DropoutGenMask, DropoutDoMask, KeepMask>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"copy_boxes", CopyProblem::kEngine, kCpu, &cpu::PlanCopy},
    {"gather", GatherProblem::kEngine, kCpu, &cpu::PlanGather},
    {"scatter", ScatterProblem::kEngine, kCpu, &cpu::PlanScatter},
    {"sum_sorted_rows", ScatterSumProblem::kEngine, kCpu, &cpu::PlanRowSums, nullptr,
     &cpu::WhyNoRowSums},
    {"sum_lanes", ScatterSumProblem::kEngine, kCpu, &cpu::PlanLaneSums},
    {"joint_gather", JointGatherProblem::kEngine, kCpu, &cpu::PlanJointGather},
    {"joint_sums", JointScatterProblem::kEngine, kCpu, &cpu::PlanJointSums, nullptr,
     &cpu::WhyNoJointSums},
    {"joint_scatter", JointScatterProblem::kEngine, kCpu, &cpu::PlanJointScatter},
    {"generate", GenerateProblem::kEngine, kCpu, &cpu::PlanGenerate},
    {"keep_mask", KeepMaskProblem::kEngine, kCpu, &cpu::PlanKeepMask},
    {"dropout", DropoutProblem::kEngine, kCpu, &cpu::PlanDropout},
};

}  // namespace

constinit const Family families::kMovement = {"movement", kOperators, kKernels};

}  // namespace opsnn
