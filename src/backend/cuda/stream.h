// The streaming engine on a GPU.
#pragma once

#include "backend/device.h"

namespace opsnn::cuda {

std::string_view WhyNoStreamKernel(const Operator& op);
Planner PlanStream;

}  // namespace opsnn::cuda
