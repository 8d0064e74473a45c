#include "backend/cpu/products/kernels.h"

#include "backend/cpu/products/attention_kernels.h"
#include "ops/catalog.h"
#include "ops/linalg/solvers.h"
#include "ops/products/attention.h"
#include "ops/products/batch_sum.h"
#include "ops/products/flash_attention.h"
#include "ops/products/infer_attention.h"
#include "ops/products/matmul.h"
#include "ops/products/quantized_layers.h"
#include "ops/products/weights.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using enum DeviceKind;

constexpr auto kOperators = ops::RecordsOf(
    OperatorList<ops::Matmul, ops::Mm, ops::BatchMatMul, ops::Mv, ops::Addmm, ops::InplaceAddmm,
                 ops::Baddbmm, ops::InplaceBaddbmm, ops::Addbmm, ops::Addmv, ops::Gemm,
                 ops::MatmulWeightNz, ops::BatchMatMulWeightNz, ops::AddmmWeightNz,
                 ops::TransMatmulWeight, ops::WeightQuantBatchMatmulV2, ops::QuantizedLinear,
                 ops::QuantizedEmbedding, ops::linalg::TriangularSolve,
                 ops::FusedInferAttentionScoreV2, ops::Attention, ops::AttentionBackward,
                 ops::FlashAttentionScore, ops::FlashAttentionScoreGrad, ops::FlashAttentionScoreV4,
                 ops::FlashAttentionScoreGradV4>());

constexpr std::string_view kProduct = ProductProblem::kEngine;
constexpr std::string_view kQuantized = QuantizedProductProblem::kEngine;
constexpr std::string_view kAttention = AttentionProblem::kEngine;
constexpr std::string_view kAttentionGradient = AttentionGradientProblem::kEngine;

constexpr Kernel kKernels[] = {
    {"gemm_few_rows", kProduct, kCpu, &cpu::PlanFewRows, nullptr, &cpu::WhyNotFewRows},
    {"gemm_small", kProduct, kCpu, &cpu::PlanSmallProducts, nullptr, &cpu::WhyNotSmallProducts},
    {"gemm_packed", kProduct, kCpu, &cpu::PlanPackedProduct, nullptr, &cpu::WhyNotPackedProduct},
    {"gemm_float64", kProduct, kCpu, &cpu::PlanWideProduct, nullptr, &cpu::WhyNotFloat64Product},
    {"gemm_integers", kProduct, kCpu, &cpu::PlanWideProduct},

    {"integer_columns", kQuantized, kCpu, &cpu::PlanIntegerColumns, nullptr,
     &cpu::WhyNotIntegerColumns},
    {"quantized_few_rows", kQuantized, kCpu, &cpu::PlanQuantizedProduct, nullptr,
     &cpu::WhyNotQuantizedFewRows},
    {"quantized_packed", kQuantized, kCpu, &cpu::PlanQuantizedProduct},
    {"integer_panels", IntegerProductProblem::kEngine, kCpu, &cpu::PlanIntegerProduct},
    {"quantized_lookup", QuantizedLookupProblem::kEngine, kCpu, &cpu::PlanQuantizedLookup},

    {"attention_few_rows", kAttention, kCpu, &cpu::PlanFewRowsAttention, nullptr,
     &cpu::WhyNotFewRowsAttention},
    {"attention_tiled", kAttention, kCpu, &cpu::PlanTiledAttention, nullptr,
     &cpu::WhyNotTiledAttention},
    {"attention_float64", kAttention, kCpu, &cpu::PlanFloat64Attention},
    {"attention_gradient_tiled", kAttentionGradient, kCpu, &cpu::PlanTiledAttentionGradient,
     nullptr, &cpu::WhyNotTiledAttentionGradient},
    {"attention_gradient_float64", kAttentionGradient, kCpu, &cpu::PlanFloat64AttentionGradient},
};

}  // namespace

constinit const Family families::kProducts = {"products", kOperators, kKernels};

}  // namespace opsnn
