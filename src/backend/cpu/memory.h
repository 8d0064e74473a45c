// The host's memory.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

// Aligned to 128 bytes, and never null, even for 0 bytes. It is entered in the index of blocks.
std::shared_ptr<std::byte> Allocate(size_t bytes, bool huge_pages);

MemoryInfo SystemMemory();

// Whether an optimizer's loop over float32 is faster without software prefetching. On Zen 3 it is,
// by a tenth: the hardware follows those streams, and they already fill the path to memory.
bool HardwarePrefetchesUpdates();

}  // namespace opsnn::cpu
