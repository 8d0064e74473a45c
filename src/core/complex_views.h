// Real views of complex tensors.
#pragma once

#include "core/shape.h"

namespace opsnn {

// Part 0 of each element is the real one, and part 1 the imaginary one.
inline TensorView ComplexPart(const TensorView& z, int part) {
  Shape strides = z.shape();
  for (int axis = 0; axis < z.rank; ++axis) strides[axis] = 2 * StepOf(z, axis);
  TensorView first = z;
  first.dtype = PartOf(z.dtype);
  first.offset = z.size > 0 ? 2 * z.offset : 0;
  TensorView view = Restrided(first, z.shape(), strides, part);
  view.was_rank_0 = z.was_rank_0;
  return view;
}

// With a last axis for the two parts, as torch.view_as_real. Refuses a rank of kMaxRank.
inline TensorView ComplexPairs(const TensorView& z) {
  const TensorView real = ComplexPart(z, 0);
  Shape shape = real.shape(), strides = std::span<const int64_t>(real.strides, real.rank);
  shape.push_back(2);
  strides.push_back(1);
  return Restrided(real, shape, strides);
}

}  // namespace opsnn
