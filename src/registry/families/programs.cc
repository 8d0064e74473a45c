#include "backend/cpu/products/kernels.h"
#include "backend/cpu/products/merged.h"
#include "backend/cpu/products/packed.h"
#include "backend/cpu/programs/kernels.h"
#include "engine/fused.h"
#include "registry/families.h"

namespace opsnn {
namespace {

constexpr Kernel kKernels[] = {
    {"program", kProgramEngine, DeviceKind::kCpu, &cpu::PlanProgram},
    {"pack_weight", cpu::kPackingEngine, DeviceKind::kCpu, &cpu::PlanPackWeight},
    {"gemm_merged", cpu::kMergedEngine, DeviceKind::kCpu, &cpu::PlanMergedProducts},
};

}  // namespace

constinit const Family families::kPrograms = {"programs", {}, kKernels};

}  // namespace opsnn
