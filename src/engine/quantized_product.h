// A product whose right operand is stored as small integers, with a scale for each group of depths.
#pragma once

#include "engine/product.h"

namespace opsnn {

// Element (p, j) is (integer(p, j) + offset(p / group, j)) * scale(p / group, j).
struct QuantizedMatrix {
  const std::byte* base;
  DType dtype;  // int8, or int4 with the even element of a byte in its lower half.
  int64_t first, row_stride, column_stride;  // In elements, from `base`.
  int64_t group;
  Matrix scale, offset;
  bool has_offset;

  int64_t IndexOf(int64_t row, int64_t column) const {
    return first + row * row_stride + column * column_stride;
  }
  const std::byte* ByteOf(int64_t index) const {
    return base + (dtype == kInt4 ? index >> 1 : index);
  }
};

struct QuantizedProductProblem {
  static constexpr std::string_view kEngine = "quantized_product";

  GemmSize size;
  Matrix left;
  QuantizedMatrix right;
  Matrix bias, out;

  // Whether each column is contiguous from the start of a byte, without an offset, and both the
  // depth and the groups are multiples of `step`.
  bool HasWholeGroupsOf(int64_t step) const {
    return right.row_stride == 1 && !right.has_offset && size.depth % step == 0 &&
           right.group % step == 0 &&
           (right.dtype == kInt8 || (right.first % 2 == 0 && right.column_stride % 2 == 0));
  }
};

}  // namespace opsnn
