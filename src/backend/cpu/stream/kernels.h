// The CPU's streaming kernels.
#pragma once

#include <memory>
#include <string>

#include "backend/device.h"

namespace opsnn::cpu {

// Row-major operands of one dtype per position, which need no analysis of their layout.
std::string WhyNotDenseStream(const Call& call, const Settings& settings);
Planner PlanDenseStream;

// Anything.
Planner PlanTiledStream;

// Rotary embedding along a contiguous axis.
std::string WhyNotRotatedRows(const Call& call, const Settings& settings);
Planner PlanRotatedRows;

}  // namespace opsnn::cpu
