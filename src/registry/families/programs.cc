#include "backend/cpu/programs/kernels.h"
#include "engine/fused.h"
#include "registry/families.h"

namespace opsnn {
namespace {

constexpr Kernel kKernels[] = {
    {"program", kProgramEngine, DeviceKind::kCpu, &cpu::PlanProgram},
};

}  // namespace

constinit const Family families::kPrograms = {"programs", {}, kKernels};

}  // namespace opsnn
