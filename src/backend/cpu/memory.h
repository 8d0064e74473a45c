// The host's memory.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

// Aligned to 128 bytes, and never null, even for 0 bytes. It is entered in the index of blocks.
std::shared_ptr<std::byte> Allocate(size_t bytes, bool huge_pages);

MemoryInfo SystemMemory();

}  // namespace opsnn::cpu
