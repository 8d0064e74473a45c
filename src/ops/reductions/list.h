#pragma once

#include "ops/reductions/extremes.h"
#include "ops/reductions/losses.h"
#include "ops/reductions/minimum.h"
#include "ops/reductions/norms.h"
#include "ops/reductions/ordering.h"
#include "ops/reductions/quantifiers.h"
#include "ops/reductions/statistics.h"
#include "ops/reductions/sums.h"
#include "ops/reductions/variance.h"

namespace opsnn::ops {

using Reductions =
    OperatorList<ReduceSum, Mean, Amax, Amin, MaxDim, ArgMax, Any, All, IsInTensorTensor, Norm,
                 LinalgVectorNorm, ForeachNorm, Cumsum, Topk, Argsort, MseLoss,
                 BinaryCrossEntropyWithLogits, VarCorrection, LogSumExp, CosineSimilarity>;

}  // namespace opsnn::ops
