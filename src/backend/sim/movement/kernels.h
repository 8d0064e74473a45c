// The simulator's kernels for pointwise programs, copies, indexing, generated values and steps.
#pragma once

#include "backend/sim/movement/tiled_task.h"

namespace opsnn::sim::movement {

KernelMaker ProgramKernel, CopyKernel, RecodingKernel;
KernelMaker GatherKernel, ScatterKernel, MaskedScatterKernel, RangeCheckKernel;
KernelMaker CacheWriteKernel, CacheReadKernel, ListUpdateKernel, RepetitionKernel;
KernelMaker GenerateKernel, KeepMaskKernel, SpacingKernel, DropoutKernel;
KernelMaker StepKernel, GradNormKernel;

}  // namespace opsnn::sim::movement
