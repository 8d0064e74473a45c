// How the lists of a grouped product must fit together.
#pragma once

#include "engine/grouped_product.h"
#include "engine/operator.h"

namespace opsnn::ops::experts {

// Checks all but the outputs, and returns the dtype that those get if they are inferred.
DType CheckGroups(const Call& call, const GroupedProductProblem& problem);

Shape ShapeOfResult(const GroupedProductProblem& problem, size_t position);

void CheckResultDTypes(const Call& call, const GroupedProductProblem& problem);

}  // namespace opsnn::ops::experts
