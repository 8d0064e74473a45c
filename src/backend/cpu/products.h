// The CPU's kernels for matrix products, and for what is built on them.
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

std::string WhyNotQuantizedFewRows(const Call& call, const Settings& settings);
std::shared_ptr<Task> PlanQuantizedFewRows(const Call& call, const Settings& settings,
                                           Device& device);
std::shared_ptr<Task> PlanQuantizedPacked(const Call& call, const Settings& settings,
                                          Device& device);
std::shared_ptr<Task> PlanWeightLayout(const Call& call, const Settings& settings, Device& device);

std::shared_ptr<Task> PlanTriangular(const Call& call, const Settings& settings, Device& device);

std::string WhyNotTiledAttention(const Call& call, const Settings& settings);
std::shared_ptr<Task> PlanTiledAttention(const Call& call, const Settings& settings,
                                         Device& device);
std::shared_ptr<Task> PlanFloat64Attention(const Call& call, const Settings& settings,
                                           Device& device);

}  // namespace opsnn::cpu
