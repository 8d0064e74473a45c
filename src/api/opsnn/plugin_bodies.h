// The bodies of a plug-in's operator other than a formula over floats or a kernel.
#pragma once

#include "engine/operator.h"
#include "opsnn/plugin.h"

namespace opsnn {

// The last step of registering `op`, whose `plugin` is `kept`. Returns whether it gave it a body.
bool AdoptBodies(opsnnOperator& kept, Operator& op);

}  // namespace opsnn
