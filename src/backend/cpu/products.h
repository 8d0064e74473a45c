// The CPU's kernels for matrix products, in order of preference.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

std::string WhyNotFewRows(const Call& call, const Settings& settings);
std::shared_ptr<Task> PlanFewRows(const Call& call, const Settings& settings, Device& device);

std::string WhyNotSmallProducts(const Call& call, const Settings& settings);
std::shared_ptr<Task> PlanSmallProducts(const Call& call, const Settings& settings, Device& device);

std::string WhyNotPackedProduct(const Call& call, const Settings& settings);
std::shared_ptr<Task> PlanPackedProduct(const Call& call, const Settings& settings, Device& device);

std::shared_ptr<Task> PlanFloat64Product(const Call& call, const Settings& settings,
                                         Device& device);

}  // namespace opsnn::cpu
