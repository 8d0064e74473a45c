// The shape rule of outputs whose size depends on data.
#pragma once

#include "engine/arguments.h"

namespace opsnn::ops {

// An output that is SizedByData is inferred with `shape`, which should have room for any result.
// A caller's own may have any length along `axis`: phase 2 refuses it if the result is longer.
template <class Op>
void OutputWithRoom(Inference<Op>& a, std::type_identity_t<ParamIndex<Op>> name, const Shape& shape,
                    int axis, DType dtype) {
  a.Output(name, shape, dtype);
  const TensorView* given = a.optional(name);
  if (given == nullptr) return;
  Shape allowed = shape;
  allowed[axis] = DimOf(*given, axis);
  if (std::ranges::equal(allowed, given->shape())) return;
  Refuse(Op::kParams[name.value].name, ": expected shape ", shape, ", with any length along axis ",
         axis, ", given ", given->shape());
}

}  // namespace opsnn::ops
