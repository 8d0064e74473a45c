// The kernels for complex64, and for casts to and from the 8-bit floats and packed int4.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

std::string WhyNotPairRows(const Call& call, const Settings& settings);
Planner PlanPairRows;

Planner PlanRecoding;

}  // namespace opsnn::cpu
