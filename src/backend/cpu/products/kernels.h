// The CPU's kernels for matrix products, and for what is built on them.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

std::string WhyNotFewRows(const Call& call, const Settings& settings);
Planner PlanFewRows;

std::string WhyNotSmallProducts(const Call& call, const Settings& settings);
Planner PlanSmallProducts;

std::string WhyNotPackedProduct(const Call& call, const Settings& settings);
Planner PlanPackedProduct;
Planner PlanPackWeight;
Planner PlanMergedProducts;

std::string WhyNotFloat64Product(const Call& call, const Settings& settings);
Planner PlanWideProduct;

std::string WhyNotQuantizedFewRows(const Call& call, const Settings& settings);
Planner PlanQuantizedProduct;
std::string WhyNotIntegerColumns(const Call& call, const Settings& settings);
Planner PlanIntegerColumns;

Planner PlanIntegerProduct;
Planner PlanQuantizedLookup;
Planner PlanExactProduct;

}  // namespace opsnn::cpu
