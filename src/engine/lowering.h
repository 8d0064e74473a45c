// The link from an operator to its engine. An engine defines a problem, a struct of views and
// numbers with a name in `kEngine`. Operators return one from Lower, and the engine's kernels see
// nothing else of them.
#pragma once

#include "engine/operator.h"

namespace opsnn {

template <class Problem>
struct Lowering : AnyLowering {
  Problem (*lower)(const Call& call);
};

// Addresses may change after planning, so a kernel lowers the call again when it runs.
template <class Problem>
Problem Lower(const Call& call) {
  return static_cast<const Lowering<Problem>*>(call.op->lowering)->lower(call);
}

}  // namespace opsnn
