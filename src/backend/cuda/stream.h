// The streaming engine on a GPU.
#pragma once

#include "backend/device.h"

namespace opsnn::cuda {

std::string_view WhyNoStreamKernel(const Operator& op);
std::shared_ptr<Task> PlanStream(const Call& call, const Settings& settings, Device& device);

}  // namespace opsnn::cuda
