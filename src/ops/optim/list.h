// The optimizers. Each back end compiles the formulas of this list.
#pragma once

#include "ops/optim/adam.h"
#include "ops/optim/apply.h"
#include "ops/optim/fused.h"
#include "ops/optim/step.h"

namespace opsnn::ops {

using Optimizers = OperatorList<AdamApplyOneWithDecay, ApplyCenteredRMSProp, ApplyAdadelta,
                                FusedAdam, ApplyAdam, ApplyAdamW, ApplyAdamWV2, FusedSgd, AdamStep,
                                RMSpropStep, AdadeltaStep, SgdStep, AdagradStep, AdamaxStep>;

}  // namespace opsnn::ops
