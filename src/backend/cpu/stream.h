// The CPU's two streaming kernels.
#pragma once

#include <memory>
#include <string>

#include "backend/device.h"

namespace opsnn::cpu {

// Row-major operands of one dtype per position, which need no analysis of their layout.
std::string WhyNotDenseStream(const Call& call, const Settings& settings);
std::shared_ptr<Task> PlanDenseStream(const Call& call, const Settings& settings, Device& device);

// Anything.
std::shared_ptr<Task> PlanTiledStream(const Call& call, const Settings& settings, Device& device);

}  // namespace opsnn::cpu
