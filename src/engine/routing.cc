#include "engine/routing.h"

#include "core/error.h"

namespace opsnn {

void ReadChoices(const SmallTable& map, int64_t token, int64_t count, int32_t* experts) {
  const Matrix flags = map.matrix().From(token, 0);
  int64_t found = 0;
  for (int64_t e = 0, end = map.columns(); e < end; ++e) {
    if (flags.data[e * flags.column_stride] == std::byte{0}) continue;
    if (found < count) experts[found] = static_cast<int32_t>(e);
    ++found;
  }
  if (found == count) return;
  Refuse(map.name(), ": expected ", count, " experts for each token, given ", found, " for token ",
         token);
}

}  // namespace opsnn
