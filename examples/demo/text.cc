#include "text.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cwchar>
#include <memory>
#include <stdexcept>
#include <system_error>

namespace opsnn::demo {
namespace {

constexpr size_t kFewestBytes = 32, kMostBytes = size_t{16} << 20;

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

void Append(const std::string& path, Text& text) {
  const std::unique_ptr<std::FILE, Close> file(std::fopen(path.c_str(), "rb"));
  char block[1 << 16];
  while (file && !text.truncated && !std::feof(file.get()) && !std::ferror(file.get())) {
    const size_t count = std::fread(block, 1, sizeof block, file.get());
    const size_t room = kMostBytes - text.bytes.size();
    text.bytes.append(block, std::min(count, room));
    text.truncated = count > room;
  }
  if (!file || std::ferror(file.get())) {
    const std::error_code cause(errno, std::generic_category());
    throw std::system_error(cause, "cannot read " + path);
  }
}

}  // namespace

Text ReadText(const std::vector<std::string>& paths) {
  Text text;
  for (const std::string& path : paths) Append(path, text);
  if (text.bytes.size() < kFewestBytes) {
    throw std::runtime_error("the text has " + std::to_string(text.bytes.size()) +
                             " bytes; training needs at least " + std::to_string(kFewestBytes));
  }
  return text;
}

std::string Printable(std::string_view bytes) {
  std::string shown;
  while (!bytes.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    const size_t length = std::mbrtowc(&character, bytes.data(), bytes.size(), &state);
    const bool decoded = length >= 1 && length <= bytes.size();
    // A character without width may be a control, or may reorder the line.
    const bool safe = decoded && (character == L'\n' || wcwidth(character) > 0);
    shown += safe ? bytes.substr(0, length) : character == L'\t' ? " " : "?";
    bytes.remove_prefix(decoded ? length : 1);
  }
  return shown;
}

}  // namespace opsnn::demo
