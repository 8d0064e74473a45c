#include "backend/cpu/dtypes/kernels.h"
#include "engine/recoding.h"
#include "ops/complex/constructors.h"
#include "registry/families.h"

namespace opsnn {
namespace {

constexpr auto kOperators =
    ops::RecordsOf(OperatorList<ops::complex::Complex, ops::complex::Polar>());

constexpr Kernel kKernels[] = {
    {"pair_rows", PairProblem::kEngine, DeviceKind::kCpu, &cpu::PlanPairRows, nullptr,
     &cpu::WhyNotPairRows},
    {"recode", RecodingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanRecoding}};

}  // namespace

constinit const Family families::kComplex = {"elementwise", kOperators, kKernels};

}  // namespace opsnn
