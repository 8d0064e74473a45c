// The CPU's kernels for the problems in engine/: reduction.h, lines.h, statistics.h, compaction.h
// and bisection.h.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanReduction;
Planner PlanScan;
Planner PlanRanking;

Planner PlanVariance;
std::string WhyNotOnePass(const Call& call, const Settings& settings);
Planner PlanWholeRange;
Planner PlanOrderStatistic;
Planner PlanRunningExtreme;
Planner PlanHistogram;

Planner PlanCompaction;
Planner PlanDeduplication;
Planner PlanRepetition;

Planner PlanBisection;

}  // namespace opsnn::cpu
