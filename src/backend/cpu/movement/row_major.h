// A tensor's elements by their row-major numbers, whatever its strides.
#pragma once

#include "backend/cpu/mover.h"
#include "core/shape.h"

namespace opsnn::cpu {

class RowMajor {
 public:
  explicit RowMajor(const TensorView& view) : view_(view) {
    for (int k = view.rank - 1; k >= 0; --k) axes_.Add(view.dims[k], {StepOf(view, k)});
    axes_.Merge();
  }

  void Read(const Mover& mover, int64_t first, int64_t count, const Target& packed) const {
    axes_.ForEachRun(first, count, [&](const auto& at, int64_t done, int64_t length) {
      mover.Copy({ElementAt(view_, at[0]), view_.dtype, axes_[0].strides[0]}, packed.At(0, done), 1,
                 length);
    });
  }

  void Write(const Mover& mover, int64_t first, int64_t count, const Source& packed) const {
    axes_.ForEachRun(first, count, [&](const auto& at, int64_t done, int64_t length) {
      mover.Copy(packed.At(0, done), {ElementAt(view_, at[0]), view_.dtype, axes_[0].strides[0]}, 1,
                 length);
    });
  }

 private:
  const TensorView& view_;
  Axes<1> axes_;
};

// The index along each axis of the element with that number, for messages.
inline Shape PositionOf(const TensorView& view, int64_t element) {
  Shape position = view.shape();
  for (int axis = view.rank - 1; axis >= 0; element /= view.dims[axis--]) {
    position[axis] = element % view.dims[axis];
  }
  return position;
}

}  // namespace opsnn::cpu
