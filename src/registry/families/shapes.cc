#include "backend/cpu/movement/kernels.h"
#include "engine/pause.h"
#include "ops/movement/as_strided.h"
#include "ops/movement/copy_gradients.h"
#include "ops/movement/fills.h"
#include "ops/movement/spacings.h"
#include "ops/movement/views.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops;
using namespace ops::movement;

constexpr auto kOperators = RecordsOf(
    OperatorList<AsStrided, Expand, Flip, SliceV2, StridedSlice, SplitTensor, SplitWithSize,
                 ChunkCat, RepeatInterleaveInt, ReflectionPad2d, ReflectionPad3d, ReplicationPad1d,
                 ReplicationPad2d, ReplicationPad3d, ReflectionPad1dBackward,
                 ReflectionPad2dBackward, ReflectionPad3dBackward, ReplicationPad1dBackward,
                 ReplicationPad2dBackward, ReplicationPad3dBackward, UnfoldGrad, InplaceOne,
                 InplaceFillTensor, InplaceFillDiagonal, Eye, Linspace, LogSpace, RangeOf>());

constexpr Kernel kKernels[] = {
    {"spacing", SpacingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanSpacing},
    {"pause", PauseProblem::kEngine, DeviceKind::kCpu, &cpu::PlanPause},
};

}  // namespace

constinit const Family families::kShapes = {"movement", kOperators, kKernels};

}  // namespace opsnn
