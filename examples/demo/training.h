#pragma once

#include <optional>
#include <string_view>

namespace opsnn::demo {

// Trains the model on `text` on the current device, printing its progress and then a sample. By
// default the number of steps suits the length of the text, and they end within a minute.
void Train(std::string_view text, std::optional<int> steps);

}  // namespace opsnn::demo
