// Shapes as values, and views made from other views.
#pragma once

#include <initializer_list>
#include <optional>

#include "core/tensor.h"

namespace opsnn {

constexpr int64_t CeilDiv(int64_t a, int64_t b) {
  return a > 0 ? (a - 1) / b + 1 : (a + b - 1) / b;
}
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

class Shape {
 public:
  Shape() = default;
  Shape(std::span<const int64_t> dims) {
    for (const int64_t dim : dims) push_back(dim);
  }
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}

  // These two refuse a rank above kMaxRank.
  void push_back(int64_t dim) { insert(rank_, dim); }
  void insert(int axis, int64_t dim);
  void erase(int axis);

  int rank() const { return rank_; }
  int64_t& operator[](int axis) { return dims_[axis]; }
  int64_t operator[](int axis) const { return dims_[axis]; }
  const int64_t* begin() const { return dims_; }
  const int64_t* end() const { return dims_ + rank_; }

 private:
  int rank_ = 0;
  int64_t dims_[kMaxRank] = {};
};

// Empty if they do not broadcast.
std::optional<Shape> Broadcast(std::span<const int64_t> a, std::span<const int64_t> b);

// Whether broadcasting `from` with `to` leaves `to` as it is.
bool BroadcastsTo(std::span<const int64_t> from, std::span<const int64_t> to);

// Refuses a view that does not, as a bad value of `argument`.
void ExpectBroadcastsTo(std::string_view argument, const TensorView& view, const Shape& shape);

// Dense and row-major. Refuses a shape that overflows.
TensorView DenseView(DType dtype, std::span<const int64_t> shape, void* data = nullptr);

// The views below share the memory of `view`. Their arguments must have been checked.

// Any other shape and strides, `offset` elements further on.
TensorView Restrided(const TensorView& view, const Shape& shape, const Shape& strides,
                     int64_t offset = 0);

// Repeats axes of size 1, and adds leading ones, with stride 0.
TensorView Expanded(const TensorView& view, std::span<const int64_t> shape);

// `length` indexes of one axis, from `start`, `step` apart.
TensorView Sliced(const TensorView& view, int axis, int64_t start, int64_t length,
                  int64_t step = 1);

TensorView Transposed(const TensorView& view, int a, int b);

// With a new axis of size 1.
TensorView Unsqueezed(const TensorView& view, int axis);

}  // namespace opsnn
