// Where the CPU's kernels gain from a fused call. They take the others too.
#pragma once

#include "engine/fused.h"

namespace opsnn {

// Of a result of WithEpilogue or WithPrologue.
bool RepaysOnCpu(const Call& fused);

}  // namespace opsnn
