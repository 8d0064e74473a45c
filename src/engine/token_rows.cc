#include "engine/token_rows.h"

#include "core/error.h"

namespace opsnn {

int64_t SmallTable::IntegerIn(int64_t i, int64_t least, int64_t most) const {
  const int64_t value = Integer(i);
  if (value >= least && value <= most) return value;
  Refuse(name_, ": expected values from ", least, " to ", most, ", given ", value, " at element ",
         i);
}

int64_t Countable(std::string_view argument, std::string_view things, int64_t a, int64_t b) {
  constexpr int64_t kMost = INT32_MAX - 1;
  if (a <= kMost && b <= kMost && a * b <= kMost) return a * b;
  Refuse(argument, ": expected at most ", kMost, " ", things, ", given ", a,
         b != 1 ? Concat(" times ", b) : "");
}

}  // namespace opsnn
