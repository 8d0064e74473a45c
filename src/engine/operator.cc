#include "engine/operator.h"

namespace opsnn {

void Call::Settle(ParamMask given) {
  const auto holds = [&](const Param::Condition& condition) {
    if (condition.element < 0) return Holds(condition, given);
    const std::span<const int64_t> flags = integers_of(condition.index);
    return condition.element < std::ssize(flags) && flags[condition.element] != 0;
  };
  const ParamSorts& sorts = op->sorts;
  on = given;
  needed = sorts.required;
  used = sorts.tensors & on;
  written = sorts.written;
  for (const int p : ParamsIn(sorts.conditional)) {
    if (!holds(param(p).written_if)) written &= ~BitOf(p);
    if (!holds(param(p).used_if)) {
      used &= ~BitOf(p);
    } else if (param(p).used_if.index >= 0) {
      needed |= BitOf(p);
    }
  }
  written &= used;
}

}  // namespace opsnn
