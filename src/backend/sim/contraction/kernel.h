// What one core does for a contraction.
#pragma once

#include "backend/sim/contraction/pass.h"
#include "backend/sim/core.h"
#include "tiling/contraction_plan.h"

namespace opsnn::sim {

enum class ContractionStage { kIm2col, kStartResults, kProducts, kMerge };
inline constexpr std::string_view kContractionStageNames[] = {"im2col", "start the results",
                                                              "products", "cross-core merge"};

std::vector<ContractionStage> StagesOf(const Contraction& problem, const ContractionPlan& plan);

// `buffers` is the depth of the queues in the unified buffer.
void RunContraction(Core& core, const ContractionPass& pass, const ContractionPlan& plan,
                    ContractionStage stage, int64_t buffers);

}  // namespace opsnn::sim
