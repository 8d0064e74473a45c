#include "backend/cpu/coding/kernels.h"
#include "backend/cpu/products/kernels.h"
#include "ops/products/weights.h"
#include "ops/quantization/activations.h"
#include "ops/quantization/norms.h"
#include "ops/quantization/products.h"
#include "registry/families.h"

namespace opsnn {
namespace {

namespace q = ops::quantization;

constexpr auto kOperators = ops::RecordsOf(
    OperatorList<q::AscendQuant, q::AscendQuantV3, q::GroupQuant, q::AscendAntiQuant,
                 q::DequantBias, q::TransQuantParamV2, q::TransQuantParamV3, q::DynamicQuant,
                 q::DynamicQuantV2, q::DynamicQuantV3, q::DynamicQuantV4, q::DynamicBlockQuant,
                 q::DynamicBlockQuantV2, q::RmsNormQuant, q::RmsNormQuantV3, q::AddRmsNormQuant,
                 q::AddRmsNormQuantV2, q::AddRmsNormDynamicQuantV2, q::GeluQuant, q::SwiGluQuantV2,
                 q::DequantSwigluQuant, q::DequantSwigluQuantV2, q::QuantMatmulV5,
                 q::QuantMatmulWeightNz, q::FusedQuantMatmul, q::FusedQuantMatmulWeightNz,
                 q::QuantMatmulDequant, ops::WeightQuantBatchMatmulV3,
                 ops::WeightQuantBatchMatmulNz>());

constexpr Kernel kKernels[] = {
    {"coding_rows", CodingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanCoding},
    {"scale_packing", ScalePackingProblem::kEngine, DeviceKind::kCpu, &cpu::PlanScalePacking},
    {"exact_product", ExactProductProblem::kEngine, DeviceKind::kCpu, &cpu::PlanExactProduct}};

}  // namespace

constinit const Family families::kQuantization = {"quantization", kOperators, kKernels};

}  // namespace opsnn
