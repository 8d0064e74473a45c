// Plans as JSON.
#pragma once

#include "backend/device.h"
#include "core/json.h"

namespace opsnn {

// Adds how much work the call is, and how its task cuts and shares it.
void ExplainTask(const Call& call, Task& task, Json& explanation);

// What any kernel must read and write.
int64_t BytesMoved(const Call& call);

// An array of what runs on the CPU of a call that was planned for sim: itself, or some of its
// parts.
Json DescribeFallbacks(const Call& call, const Task& task);

}  // namespace opsnn
