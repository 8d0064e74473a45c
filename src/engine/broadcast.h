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

// Whether an operand is an integer tensor, or a number outside the range of fp32.
bool MayWiden(const Call& call);

// CommonDType, unless fp32 would then lose what the output could show: integers that are compared
// or go to an integer or float64 output, and numbers outside its range. Those get float64, and a
// quotient of integers for an integer output gets int64.
DType ComputeDType(const Call& call, size_t position);

// As PyTorch does, refuses to update a tensor with a result of a higher category.
void CheckInPlaceResult(const Call& call);

}  // namespace opsnn
