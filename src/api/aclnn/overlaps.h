// The overlaps that PyTorch accepts, and no kernel does.
#pragma once

#include "backend/device.h"

namespace opsnn {

// A fill of an expanded tensor writes each element once.
void FillRepeatsOnce(Call& call);

// For inputs that partly overlap an output, as in x[:, :-1] = x[:, 1:]. Runs the task on copies of
// them, and waits for it.
void LaunchOnCopies(Device& device, Queue& queue, const std::shared_ptr<Task>& task, Call call,
                    ParamMask inputs, void* workspace);

}  // namespace opsnn
