// The simulator's kernels for matrix products and convolutions.
#pragma once

#include "backend/device.h"
#include "tiling/convolution.h"

namespace opsnn::sim {

Planner PlanProduct;

std::string WhyNotConvolutionBy(ConvolutionMethod method, const Call& call,
                                const Settings& settings);
std::shared_ptr<Task> PlanConvolutionBy(ConvolutionMethod method, const Call& call,
                                        const Settings& settings, Device& device);

}  // namespace opsnn::sim
