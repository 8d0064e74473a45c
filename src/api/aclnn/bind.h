// Copies a caller's descriptors into a Call.
#pragma once

#include <span>

#include "engine/operator.h"
#include "opsnn/opsnn.h"

namespace opsnn {

// Refuses what a Call cannot hold: missing pointers, foreign formats and unfit shapes.
void Bind(Call& call, const Operator& op, std::span<const opsnnArgument> arguments);

// The descriptors of a tensor or list argument; none for a null one, or for another kind.
std::span<const aclTensor* const> TensorsIn(const opsnnArgument& argument);

}  // namespace opsnn
