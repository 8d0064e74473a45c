#include "backend/cpu/products/attention_kernels.h"
#include "ops/catalog.h"
#include "ops/products/attention_merges.h"
#include "ops/products/flash_forms.h"
#include "ops/products/window_softmax.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops::attention::flash;

constexpr auto kOperators = ops::RecordsOf(
    OperatorList<FlashAttentionScoreV2, FlashAttentionScoreGradV2, FlashAttentionScoreV3,
                 FlashAttentionScoreGradV3, FlashAttentionVarLenScore,
                 FlashAttentionUnpaddingScoreGrad, FlashAttentionVarLenScoreV2,
                 FlashAttentionUnpaddingScoreGradV2, FlashAttentionVarLenScoreV3,
                 FlashAttentionUnpaddingScoreGradV3, FlashAttentionVarLenScoreV4,
                 FlashAttentionUnpaddingScoreGradV4, FlashAttentionVarLenScoreV5,
                 FlashAttentionUnpaddingScoreGradV5, ops::attention::RingAttentionUpdateV2,
                 ops::attention::AttentionUpdate, ops::attention::MaskedSoftmaxWithRelPosBias>());

constexpr Kernel kKernels[] = {
    {"attention_merge", AttentionMergeProblem::kEngine, DeviceKind::kCpu, &cpu::PlanAttentionMerge},
};

}  // namespace

constinit const Family families::kAttention = {"attention", kOperators, kKernels};

}  // namespace opsnn
