#include "core/shape.h"

#include "core/error.h"

namespace opsnn {
namespace {

Shape StridesOf(const TensorView& view) {
  return std::span<const int64_t>(view.strides, view.rank);
}

TensorView Checked(DType dtype, std::span<const int64_t> shape, const int64_t* strides,
                   int64_t offset, void* base) {
  TensorView view;
  if (!Describe(view, dtype, shape, strides, offset, base)) {
    Refuse("shape: expected a size and an extent of at most 2^58 bytes, given ", shape);
  }
  return view;
}

}  // namespace

void Shape::insert(int axis, int64_t dim) {
  if (rank_ == kMaxRank) Refuse("shape: expected a rank of at most ", kMaxRank, ", given more");
  for (int k = rank_++; k > axis; --k) dims_[k] = dims_[k - 1];
  dims_[axis] = dim;
}

void Shape::erase(int axis) {
  for (--rank_; axis < rank_; ++axis) dims_[axis] = dims_[axis + 1];
}

std::optional<Shape> Broadcast(std::span<const int64_t> a, std::span<const int64_t> b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape shape(a);
  int axis = static_cast<int>(a.size() - b.size());
  for (const int64_t dim : b) {
    int64_t& joint = shape[axis++];
    if (joint == 1) joint = dim;
    if (dim != joint && dim != 1) return std::nullopt;
  }
  return shape;
}

bool BroadcastsTo(std::span<const int64_t> from, std::span<const int64_t> to) {
  const std::optional<Shape> both = Broadcast(from, to);
  return both && std::ranges::equal(*both, to);
}

void ExpectBroadcastsTo(std::string_view argument, const TensorView& view, const Shape& shape) {
  if (BroadcastsTo(view.shape(), shape)) return;
  Refuse(argument, ": expected a shape that broadcasts to ", std::span<const int64_t>(shape),
         ", given ", view.shape());
}

TensorView DenseView(DType dtype, std::span<const int64_t> shape, void* data) {
  return Checked(dtype, shape, nullptr, 0, data);
}

TensorView Restrided(const TensorView& view, const Shape& shape, const Shape& strides,
                     int64_t offset) {
  return Checked(view.dtype, shape, strides.begin(), view.offset + offset, view.base);
}

TensorView Expanded(const TensorView& view, std::span<const int64_t> shape) {
  int64_t strides[kMaxRank] = {};
  const int added = static_cast<int>(shape.size()) - view.rank;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.dims[axis] != 1) strides[axis + added] = view.strides[axis];
  }
  TensorView expanded = Checked(view.dtype, shape, strides, view.offset, view.base);
  expanded.was_rank_0 = view.was_rank_0;
  return expanded;
}

TensorView Sliced(const TensorView& view, int axis, int64_t start, int64_t length, int64_t step) {
  Shape shape = view.shape(), strides = StridesOf(view);
  shape[axis] = length;
  // The stride of an axis that is never stepped along may be anything, and so may overflow.
  const bool reaches = view.size > 0 && length > 0;
  strides[axis] = reaches && length > 1 ? strides[axis] * step : 0;
  return Restrided(view, shape, strides, reaches ? start * view.strides[axis] : 0);
}

TensorView Transposed(const TensorView& view, int a, int b) {
  Shape shape = view.shape(), strides = StridesOf(view);
  std::swap(shape[a], shape[b]);
  std::swap(strides[a], strides[b]);
  return Restrided(view, shape, strides);
}

TensorView Unsqueezed(const TensorView& view, int axis) {
  Shape shape = view.shape(), strides = StridesOf(view);
  shape.insert(axis, 1);
  strides.insert(axis, 0);
  return Restrided(view, shape, strides);
}

}  // namespace opsnn
