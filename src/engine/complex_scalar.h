// A complex number among a call's arguments has its real part in `number`, and the bits of its
// imaginary part in `integer`.
#pragma once

#include "engine/operator.h"
#include "math/element.h"

namespace opsnn {

inline Call::Argument ComplexScalar(DType dtype, const std::byte* parts) {
  const DType part = PartOf(dtype);
  return {.number = LoadElement(part, parts),
          .integer = std::bit_cast<int64_t>(LoadElement(part, parts + SizeOf(part))),
          .scalar_dtype = dtype};
}

inline double ImaginaryPartOf(const Call::Argument& scalar) {
  return std::bit_cast<double>(scalar.integer);
}

}  // namespace opsnn
