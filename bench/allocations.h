// Watches the C heap, for this program and every library in it.
#pragma once

#include <cstddef>
#include <functional>

namespace opsnn::bench {

// The bytes that all threads ask of malloc and its relatives while `work` runs.
size_t BytesAllocatedBy(const std::function<void()>& work);

// Allocates and frees a small block with the C library's own functions, which are not watched.
void MallocAndFree();

}  // namespace opsnn::bench
