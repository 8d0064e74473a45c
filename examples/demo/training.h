#pragma once

#include <optional>
#include <string_view>

#include "workload/client.h"

namespace opsnn::demo {

// Trains the model on `text` with aclnnFusedAdam, printing its progress and then a sample. The
// default number of steps suits the length of the text.
void Train(const bench::Runtime& runtime, std::string_view text, std::optional<int> steps);

}  // namespace opsnn::demo
