// Whether a scalar argument suits the dtype of the tensors that it meets.
#pragma once

#include "engine/operator.h"

namespace opsnn {

// Whether the dtype holds the scalar, once it is rounded or its fraction is cut.
bool Fits(DType dtype, const Call::Argument& scalar);

// Refuses a scalar that is to become an element of the dtype, and does not fit. As in PyTorch, a
// small negative integer passes for the unsigned one with the same bits.
void ExpectToFit(DType dtype, const ArgumentName& name, const Call::Argument& scalar);

// For a formula with promotion: refuses the scalars that would be cut, or would wrap or overflow.
void CheckScalars(const Call& call);

// Its part for phase 2, on tensors in host memory: refuses an integer of rank 0 that would wrap to
// become a result, and a 0 among the divisors of an integer quotient.
void CheckIntegerElements(const Call& call);

}  // namespace opsnn
