// Inputs that partly overlap an output, as in x[:, :-1] = x[:, 1:], are read before it is written.
#pragma once

#include "backend/device.h"

namespace opsnn {

// Runs the task on copies of these inputs, and waits for it.
void LaunchOnCopies(Device& device, Queue& queue, const std::shared_ptr<Task>& task, Call call,
                    ParamMask inputs, void* workspace);

}  // namespace opsnn
