// The parameter that losses and their gradients share.
#pragma once

#include "core/definition.h"

namespace opsnn::ops {

inline constexpr Param kLossReduction = Int("reduction", "how the losses are combined")
                                            .In({0, 2, "0 (none), 1 (mean) or 2 (sum)"})
                                            .Default(1);

}  // namespace opsnn::ops
