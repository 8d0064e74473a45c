#pragma once

#include <optional>
#include <string_view>

#include "device.h"

namespace opsnn::demo {

// Trains the model on `text`, printing its progress and then a sample. By
// default the number of steps suits the length of the text, and they end within a minute.
void Train(const Device& device, std::string_view text, std::optional<int> steps);

}  // namespace opsnn::demo
