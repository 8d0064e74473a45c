// Lets a user try a kernel on sim other than the one that was selected.
#pragma once

#include "api/aclnn/executor.h"

namespace opsnn {

// Plans the call anew. Kernels are numbered from 0 among the operator's own on sim.
void ChooseKernel(Executor& executor, int64_t number);

}  // namespace opsnn
