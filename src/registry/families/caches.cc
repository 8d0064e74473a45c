#include "backend/cpu/caches/kernels.h"
#include "ops/caches/inference.h"
#include "ops/caches/latent.h"
#include "ops/caches/pages.h"
#include "ops/caches/steps.h"
#include "ops/caches/updates.h"
#include "ops/catalog.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using enum DeviceKind;
using namespace ops::caches;

constexpr auto kOperators = ops::RecordsOf(
    OperatorList<PromptFlashAttentionV3, IncreFlashAttentionV4, FusedInferAttentionScoreV3,
                 FusedInferAttentionScoreV4, FusedInferAttentionScoreV5, ScatterPaCache,
                 ScatterPaKvCache, GatherPaKvCache, ScatterList, InplaceQuantScatter,
                 InplaceQuantScatterV2, KvRmsNormRopeCache, KvRmsNormRopeCacheV2, AdvanceStep,
                 AdvanceStepV2>());

constexpr Kernel kKernels[] = {
    {"cached_attention", CachedAttentionProblem::kEngine, kCpu, &cpu::PlanCachedAttention},
    {"cache_write", CacheWriteProblem::kEngine, kCpu, &cpu::PlanCacheWrite},
    {"cache_read", CacheReadProblem::kEngine, kCpu, &cpu::PlanCacheRead},
    {"list_update", ListUpdateProblem::kEngine, kCpu, &cpu::PlanListUpdate},
    {"decoding_step", DecodingStepProblem::kEngine, kCpu, &cpu::PlanDecodingStep},
};

}  // namespace

constinit const Family families::kCaches = {"attention", kOperators, kKernels};

}  // namespace opsnn
