// Reading the training text, and showing arbitrary bytes safely.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opsnn::demo {

struct Text {
  std::string bytes;
  bool truncated = false;  // there was more than training could ever visit
};

// The files, joined. Throws std::runtime_error if one cannot be read or they hold too little.
Text ReadText(const std::vector<std::string>& paths);

// Keeps line breaks and what the locale can display; anything else becomes '?'.
std::string Printable(std::string_view bytes);

}  // namespace opsnn::demo
