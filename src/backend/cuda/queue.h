// Queues on CUDA streams, and what a task may ask of the one that is running it.
#pragma once

#include "backend/cuda/memory_access.h"
#include "backend/device.h"

namespace opsnn::cuda {

std::shared_ptr<Queue> NewQueue(int gpu);
std::shared_ptr<Queue> QueueOn(int gpu, void* stream);

// These two are for use inside Task::Run. The arguments are copied before Enqueue returns.
void Enqueue(KernelEntry kernel, uint32_t blocks, const void* arguments);
Word FaultReportAddress();

}  // namespace opsnn::cuda
