#include "backend/cpu/movement/kernels.h"

#include "ops/catalog.h"
#include "ops/movement/borders.h"
#include "ops/movement/copies.h"
#include "ops/movement/generated.h"
#include "ops/movement/indexed.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops;
using namespace ops::movement;

constexpr auto kOperators = RecordsOf(
    OperatorList<Cast, InplaceCopy, ForeachCopy, Cat, Stack, Permute, Slice, Repeat,
                 RepeatInterleaveIntWithDim, Roll, ConstantPadNd, ReflectionPad1d, Tril,
                 Inplace<Tril>, Triu, Inplace<Triu>, InplaceIndexFillTensor, IndexSelect, GatherV2,
                 Gather, ScatterAdd, InplaceIndexCopy, Embedding, EmbeddingDenseBackward, Arange,
                 InplaceUniform, InplaceNormal, DropoutGenMask, DropoutDoMask>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"copy_boxes", CopyProblem::kEngine, kCpu, &cpu::PlanCopy},
    {"gather", GatherProblem::kEngine, kCpu, &cpu::PlanGather},
    {"scatter", ScatterProblem::kEngine, kCpu, &cpu::PlanScatter},
    {"sum_sorted_rows", ScatterSumProblem::kEngine, kCpu, &cpu::PlanRowSums, nullptr,
     &cpu::WhyNoRowSums},
    {"sum_lanes", ScatterSumProblem::kEngine, kCpu, &cpu::PlanLaneSums},
    {"generate", GenerateProblem::kEngine, kCpu, &cpu::PlanGenerate},
    {"dropout", DropoutProblem::kEngine, kCpu, &cpu::PlanDropout},
};

}  // namespace

constinit const Family families::kMovement = {"movement", kOperators, kKernels};

}  // namespace opsnn
