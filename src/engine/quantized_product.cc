#include "engine/quantized_product.h"

#include "core/error.h"

namespace opsnn {

QuantizedMatrix CodesOf(const TensorView& view, int place) {
  using enum QuantizedMatrix::Words;
  const int64_t each = CodesIn(view.dtype);
  QuantizedMatrix codes{.base = view.base,
                        .dtype = view.dtype == kInt8 ? kInt8 : kInt4,
                        .first = view.offset * each,
                        .row_stride = CodeStrideFromEnd(view, 2),
                        .column_stride = CodeStrideFromEnd(view, 1),
                        .group = std::max<int64_t>(CodeShapeOf(view, place)[view.rank - 2], 1),
                        .has_offset = false};
  if (each == 1) return codes;
  int64_t& stride = place == 1 ? codes.column_stride : codes.row_stride;
  if (stride == each || view.dims[view.rank - place] <= 1) {
    stride = 1;
  } else {
    codes.words = place == 1 ? kAcross : kDown;
  }
  return codes;
}

Shape CodeShapeOf(const TensorView& view, int place) {
  Shape shape = view.shape();
  shape[view.rank - place] *= CodesIn(view.dtype);
  return shape;
}

int PackedPlaceOf(const TensorView& right, int64_t depth) {
  return right.dtype == kInt32 && right.dims[right.rank - 2] != depth ? 2 : 1;
}

Shape CodeProductShape(const Shape& left, std::string_view name, const TensorView& given,
                       bool transposes_right) {
  const TensorView right =
      transposes_right ? Transposed(given, given.rank - 2, given.rank - 1) : given;
  const int64_t depth = left[left.rank() - 1];
  const Shape codes = CodeShapeOf(right, PackedPlaceOf(right, depth));
  if (codes[right.rank - 2] != depth) {
    Shape wanted = given.shape();
    wanted[right.rank - (transposes_right ? 1 : 2)] = depth;
    Refuse(name, ": expected shape ", wanted,
           right.dtype == kInt32 ? ", or an eighth of its depth" : "", ", given ", given.shape());
  }
  const auto batch_of = [](const Shape& shape) {
    return std::span(shape.begin(), shape.end() - 2);
  };
  std::optional<Shape> shape = Broadcast(batch_of(left), batch_of(codes));
  if (!shape) {
    Refuse(name, ": expected a batch shape that broadcasts with ", batch_of(left), ", given ",
           batch_of(codes));
  }
  shape->push_back(left[left.rank() - 2]);
  shape->push_back(codes[right.rank - 1]);
  return *shape;
}

bool JoinRows(int64_t& rows, int64_t size, std::initializer_list<RowsAndBatch> operands) {
  if (size == 1) return true;
  for (const auto& [row_stride, batch_stride] : operands) {
    if (rows > 1 && batch_stride != *row_stride * rows) return false;
  }
  for (const auto& [row_stride, batch_stride] : operands) {
    if (rows == 1) *row_stride = batch_stride;
  }
  rows *= size;
  return true;
}

}  // namespace opsnn
