#include "core/parse.h"

#include <algorithm>
#include <charconv>
#include <numeric>

namespace opsnn {
namespace {

bool SameLetter(char a, char b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return lower(a) == lower(b);
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (SameLetter(c, b[j]) ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replaced, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::pair<std::string_view, std::string_view> Cut(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {Trim(text), ""};
  return {Trim(text.substr(0, at)), Trim(text.substr(at + 1))};
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const auto [piece, rest] = Cut(text, separator);
    if (!piece.empty()) pieces.push_back(piece);
    text = rest;
  }
  return pieces;
}

int Choose(std::span<const std::string_view> names, std::string_view given,
           std::string_view argument) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (std::equal(given.begin(), given.end(), names[i].begin(), names[i].end(), SameLetter)) {
      return static_cast<int>(i);
    }
  }
  Refuse(argument, ": expected ", Alternatives(names), ", given \"", given, "\"");
}

int64_t ParseWhole(std::string_view given, int64_t least, int64_t most, std::string_view argument) {
  int64_t value = 0;
  const char* end = given.data() + given.size();
  const auto [stop, error] = std::from_chars(given.data(), end, value);
  if (error != std::errc() || stop != end || value < least || value > most) {
    Refuse(argument, ": expected a whole number from ", least, " to ", most, ", given \"", given,
           "\"");
  }
  return value;
}

std::string_view Nearest(std::span<const std::string_view> names, std::string_view given) {
  given = given.substr(0, 256);
  return *std::min_element(names.begin(), names.end(), [=](auto a, auto b) {
    return EditDistance(a, given) < EditDistance(b, given);
  });
}

}  // namespace opsnn
