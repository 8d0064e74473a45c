// Reads the short lists and names of our settings. Spaces and letter case do not matter.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"

namespace opsnn {

std::string_view Trim(std::string_view text);

// What stands before and after the first separator.
std::pair<std::string_view, std::string_view> Cut(std::string_view text, char separator);

// The pieces that are not empty.
std::vector<std::string_view> Split(std::string_view text, char separator);

// These two refuse anything else as a bad value of `argument`.
int Choose(std::span<const std::string_view> names, std::string_view given,
           std::string_view argument);
int64_t ParseWhole(std::string_view given, int64_t least, int64_t most, std::string_view argument);

// The name that takes the fewest edits to reach, for "did you mean". There must be one.
std::string_view Nearest(std::span<const std::string_view> names, std::string_view given);

}  // namespace opsnn
