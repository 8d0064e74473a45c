#include "backend/cpu/products.h"

#include "ops/catalog.h"
#include "ops/products/matmul.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using enum DeviceKind;

constexpr auto kOperators =
    ops::RecordsOf(OperatorList<ops::Matmul, ops::Mm, ops::BatchMatMul, ops::Mv, ops::Addmm,
                                ops::InplaceAddmm, ops::Baddbmm, ops::Gemm>());

constexpr std::string_view kProduct = ProductProblem::kEngine;

constexpr Kernel kKernels[] = {
    {"gemm_few_rows", kProduct, kCpu, &cpu::PlanFewRows, nullptr, &cpu::WhyNotFewRows},
    {"gemm_small", kProduct, kCpu, &cpu::PlanSmallProducts, nullptr, &cpu::WhyNotSmallProducts},
    {"gemm_packed", kProduct, kCpu, &cpu::PlanPackedProduct, nullptr, &cpu::WhyNotPackedProduct},
    {"gemm_float64", kProduct, kCpu, &cpu::PlanFloat64Product},
};

}  // namespace

constinit const Family families::kProducts = {"products", kOperators, kKernels};

}  // namespace opsnn
