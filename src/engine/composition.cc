#include "engine/composition.h"

#include "engine/checks.h"

namespace opsnn {

Composition& Composition::Then(const Operator& op, std::initializer_list<Value> arguments) {
  Call& step = steps_.emplace_back();
  step.op = &op;
  step.tensors.reserve(arguments.size());
  ParamMask on = 0;
  int p = 0;
  for (const Value& value : arguments) {
    const bool is_tensor = value.tensor != nullptr;
    step.arguments[p] = {step.tensors.size(), is_tensor ? 1U : 0U, value.number,
                         static_cast<int64_t>(value.number), kFloat64};
    if (is_tensor) step.tensors.push_back(*value.tensor);
    if (is_tensor || value.number != 0) on |= BitOf(p);
    ++p;
  }
  step.Settle(on);
  CheckArguments(step);
  return *this;
}

}  // namespace opsnn
