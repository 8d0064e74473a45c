// The operators that mean something else to torch_npu than to other clients.
#pragma once

#include "engine/operator.h"

namespace opsnn {

// The operator itself, unless it is one of those and torch_npu is loaded.
const Operator& AsClientMeansIt(const Operator& op);

}  // namespace opsnn
