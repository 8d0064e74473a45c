// Builds messages, independently of the program's locale.
#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace opsnn {

inline void Append(std::string& text, std::string_view piece) { text += piece; }

template <class Number>
requires std::integral<Number> || std::floating_point<Number>
void Append(std::string& text, Number number) {
  char digits[32];
  text.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
}

// A shape or strides, as in "[4, 2]".
inline void Append(std::string& text, std::span<const int64_t> values) {
  text += '[';
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) text += ", ";
    Append(text, values[i]);
  }
  text += ']';
}

template <class... Pieces>
std::string Concat(const Pieces&... pieces) {
  std::string text;
  (Append(text, pieces), ...);
  return text;
}

// "a", "a or b", "a, b or c".
template <class Names>
std::string Alternatives(const Names& names) {
  std::string text;
  size_t left = std::size(names);
  for (const auto& name : names) {
    Append(text, name);
    if (--left > 0) text += left == 1 ? " or " : ", ";
  }
  return text;
}

}  // namespace opsnn
