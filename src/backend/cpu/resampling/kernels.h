// The CPU's kernels for the problems of engine/resampling.h and engine/sampling.h.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

std::string WhyNotRows(const Call& call, const Settings& settings);
Planner PlanResampling;
Planner PlanFixedPointResampling;

// For a PoolingProblem.
std::string WhyNotSeparableAverage(const Call& call, const Settings& settings);
Planner PlanSeparableAverage;

Planner PlanSampling;
Planner PlanAffineGrid;

// For a RegionsProblem.
Planner PlanRegions;

}  // namespace opsnn::cpu
