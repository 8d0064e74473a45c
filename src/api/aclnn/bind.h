// Copies a caller's descriptors into a Call.
#pragma once

#include <span>

#include "api/aclnn/descriptors.h"
#include "engine/operator.h"
#include "opsnn/opsnn.h"

namespace opsnn {

// Refuses what a Call cannot hold: missing pointers, stale handles, foreign formats and unfit
// shapes.
void Bind(Call& call, const Operator& op, std::span<const opsnnArgument> arguments);

// The handles in a tensor or list argument; none if it is null.
inline std::span<const aclTensor* const> TensorsIn(const opsnnArgument& argument,
                                                   const Param& param) {
  if (argument.kind == OPSNN_TENSOR)
    return {&argument.value.tensor, argument.value.tensor != nullptr ? 1U : 0U};
  if (argument.value.tensorList == nullptr) return {};
  return DescriptorOf(argument.value.tensorList, param.name);
}

}  // namespace opsnn
