#pragma once

#include "workload/client.h"

namespace opsnn::demo {

// Steps each optimizer over data larger than the cache, and prints its share of the memory limit.
void ShowSpeed(const bench::Runtime& runtime);

}  // namespace opsnn::demo
