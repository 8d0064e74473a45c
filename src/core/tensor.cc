#include "core/tensor.h"

namespace opsnn {

bool Describe(TensorView& view, DType dtype, std::span<const int64_t> dims, const int64_t* strides,
              int64_t offset, void* base) {
  const int64_t limit = kMaxExtentBytes / std::max(SizeOf(dtype), 1);
  const auto too_far = [limit](int64_t elements) { return elements > limit || elements < -limit; };
  const bool empty = std::find(dims.begin(), dims.end(), 0) != dims.end();

  view.base = static_cast<std::byte*>(base);
  view.offset = view.lowest = view.highest = offset;
  view.dtype = dtype;
  view.row_major = true;
  view.was_rank_0 = dims.empty();
  view.rank = static_cast<int>(dims.size());
  if (too_far(offset)) return false;

  int64_t dense_stride = 1;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    const int64_t dim = view.dims[axis] = dims[axis];
    const int64_t stride = view.strides[axis] = strides != nullptr ? strides[axis] : dense_stride;
    if (dim <= 1) continue;
    int64_t next_stride = 0;
    const bool fits =
        !__builtin_mul_overflow(dense_stride, dim, &next_stride) && !too_far(next_stride);
    // An empty view reaches nothing, however large its other axes.
    if (!empty) {
      view.row_major &= stride == dense_stride;
      int64_t reach = 0;
      if (!fits || __builtin_mul_overflow(dim - 1, stride, &reach) || too_far(reach)) return false;
      (reach < 0 ? view.lowest : view.highest) += reach;
    }
    if (fits) dense_stride = next_stride;
  }
  view.size = empty ? 0 : dense_stride;
  return !too_far(view.lowest) && !too_far(view.highest);
}

bool SameView(const TensorView& a, const TensorView& b) {
  if (a.dtype != b.dtype || a.begin_address() != b.begin_address()) return false;
  if (a.size == 1 && b.size == 1) return true;
  if (!SameShape(a, b)) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.dims[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

}  // namespace opsnn
