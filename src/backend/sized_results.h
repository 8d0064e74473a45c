// Outputs whose size depends on data. The caller gives such an output some room along one axis, and
// the task finds out how much of that the result takes.
#pragma once

#include <array>

#include "engine/operator.h"

namespace opsnn {

// The outputs of an operator that are SizedByData.
ParamMask SizedByData(const Operator& op);

// A second base of every task that writes one. Such a task runs on a queue that does not defer.
class SizedResults {
 public:
  // Where the last run put the result of parameter p.
  const TensorView& ResultOf(const Operator& op, int p) const;

 protected:
  // The part of an output of the call that holds `length` indexes of an axis. Refuses an output
  // with fewer, so fit all before writing any. A contiguous output stays contiguous, and any other
  // keeps its strides.
  const TensorView& Fit(const Call& call, const TensorView& out, int axis, int64_t length);

 private:
  std::array<TensorView, 2> results_;
};

}  // namespace opsnn
