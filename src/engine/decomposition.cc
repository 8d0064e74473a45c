#include "engine/decomposition.h"

#include "engine/product.h"

namespace opsnn {

MatrixStack::MatrixStack(const TensorView& view, int axes)
    : first{DataOf(view), view.dtype, axes > 0 ? StrideFromEnd(view, axes) : 1,
            axes > 1 ? StrideFromEnd(view, 1) : 1},
      rows(axes > 0 ? DimOf(view, std::max(view.rank - axes, 0)) : 1),
      columns(axes > 1 ? view.dims[view.rank - 1] : 1) {
  for (int k = 0; k < kMaxRank; ++k) batch_strides[k] = StrideFromEnd(view, axes + 1 + k);
}

MatrixStack MatrixStack::TransposedIf(bool condition) const {
  MatrixStack stack = *this;
  if (condition) {
    stack.first = first.Transposed();
    std::swap(stack.rows, stack.columns);
  }
  return stack;
}

Matrix MatrixStack::At(const Shape& batch, int64_t index) const {
  int64_t offset = 0;
  for (int k = 0; index > 0; ++k) {
    const int64_t size = batch[batch.rank() - 1 - k];
    offset += index % size * batch_strides[k];
    index /= size;
  }
  return first.Moved(offset);
}

}  // namespace opsnn
