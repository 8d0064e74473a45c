// The kernels that might serve an operator.
#pragma once

#include "engine/streams.h"
#include "graph/graph.h"
#include "registry/families.h"

namespace opsnn {

// Until visit(kernel) is true. An operator prefers its lowering to a formula or its parts.
template <class Visit>
const Kernel* FindKernel(const Operator& op, const Visit& visit) {
  const std::string_view own = op.lowering != nullptr ? op.lowering->engine : "";
  const std::string_view general = op.has_formula()        ? kStreamEngine
                                   : op.compose != nullptr ? kGraphEngine
                                                           : "";
  for (const std::string_view engine : {own, general != own ? general : ""}) {
    if (engine.empty()) continue;
    for (const Family* family : kFamilies) {
      for (const Kernel& kernel : family->kernels) {
        if (kernel.engine == engine && visit(kernel)) return &kernel;
      }
    }
  }
  return nullptr;
}

// Empty if it takes some calls of the operator.
inline std::string_view WhyNot(const Kernel& kernel, const Operator& op) {
  return kernel.why_not_operator != nullptr ? kernel.why_not_operator(op) : "";
}

}  // namespace opsnn
