#include "backend/cpu/sequences/delta_rule.h"
#include "ops/layers/activations.h"
#include "ops/layers/boxes.h"
#include "ops/layers/delta_rule.h"
#include "ops/layers/group_norms.h"
#include "ops/layers/layouts.h"
#include "ops/layers/masked.h"
#include "ops/layers/residual_norms.h"
#include "ops/layers/rotary.h"
#include "ops/layers/sampling.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops::layers;

constexpr auto kOperators = ops::RecordsOf(
    OperatorList<FastGelu, FastGeluBackward, GeGluV3Backward, GeluMul, ClippedSwiglu,
                 InplaceAddRmsNorm, AddRmsNormCast, GemmaRmsNorm, AddLayerNorm, AddLayerNormGrad,
                 DeepNorm, DeepNormGrad, GroupNormSilu, GroupNormSwish, GroupNormSwishGrad,
                 RotaryPositionEmbeddingV2, ApplyRotaryPosEmb, ApplyRotaryPosEmbV2, InterleaveRope,
                 RopeWithSinCosCache, RopeWithSinCosCacheV2, ApplyTopKTopP, ScaledMaskedSoftmax,
                 ScaledMaskedSoftmaxBackward, MaskedCausalConv1d, MaskedCausalConv1dBackward,
                 RecurrentGatedDeltaRule, ChunkGatedDeltaRule, NpuFormatCast, ConfusionTranspose,
                 Iou>());

constexpr Kernel kKernels[] = {
    {"delta_rule", DeltaRuleProblem::kEngine, DeviceKind::kCpu, &cpu::PlanDeltaRule},
};

}  // namespace

constinit const Family families::kLayers = {"layers", kOperators, kKernels};

}  // namespace opsnn
