// Plans as JSON.
#pragma once

#include "backend/device.h"
#include "core/json.h"

namespace opsnn {

// Adds how much work the call is, and how its task cuts and shares it.
void ExplainTask(const Call& call, Task& task, Json& explanation);

}  // namespace opsnn
