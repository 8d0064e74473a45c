#pragma once

namespace opsnn::demo {

// Steps each optimizer over data larger than the cache, and prints its share of the memory limit.
void ShowSpeed();

}  // namespace opsnn::demo
