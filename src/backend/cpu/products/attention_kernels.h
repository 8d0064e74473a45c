// The CPU's kernels for attention.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

std::string WhyNotFewRowsAttention(const Call& call, const Settings& settings);
Planner PlanFewRowsAttention;

std::string WhyNotTiledAttention(const Call& call, const Settings& settings);
Planner PlanTiledAttention;
Planner PlanFloat64Attention;

std::string WhyNotTiledAttentionGradient(const Call& call, const Settings& settings);
Planner PlanTiledAttentionGradient;
Planner PlanFloat64AttentionGradient;

Planner PlanAttentionMerge;

}  // namespace opsnn::cpu
