// PyTorch's broadcasting and type promotion, for the operands of a formula.
#pragma once

#include "core/shape.h"
#include "engine/operator.h"

namespace opsnn {

// Expands the streams that are read to their joint shape, which those that are written must have
// already, or get if they are to be inferred. The tensors of a list do not broadcast.
void BroadcastStreams(Call& call, Outputs outputs);

// The dtype in which PyTorch would compute one list position.
DType CommonDType(const Call& call, size_t position);

}  // namespace opsnn
