// The kernels that turn rows into codes and back, and that pack scales.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanCoding;
Planner PlanScalePacking;

}  // namespace opsnn::cpu
