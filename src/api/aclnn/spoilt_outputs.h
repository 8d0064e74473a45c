// Outputs that may overlap each other, and do, hold nothing that a client could use. llama.cpp
// passes GroupNorm's statistics so, in a buffer that is also too small for them. Such a call runs,
// and those outputs go nowhere.
#pragma once

#include "backend/device.h"

namespace opsnn {

bool IsSpoilt(const Call& call, int p);

// The task, with these parameters written to host memory of its own.
std::shared_ptr<Task> Discarding(ParamMask outputs, std::shared_ptr<Task> task);

}  // namespace opsnn
