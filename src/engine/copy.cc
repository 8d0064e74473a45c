#include "engine/copy.h"

namespace opsnn {

using enum Move::Operand;

Box::Box(const TensorView& to, const TensorView& from, const TensorView& seen)
    : to_(&to),
      from_(&from),
      origin_{0, seen.offset - from.offset, 0},
      rank_(std::max(to.rank, 1)) {
  for (int axis = 0; axis < rank_; ++axis) {
    const int source = axis - rank_ + seen.rank;
    axes_[axis] = {DimOf(to, axis), {StepOf(to, axis), source < 0 ? 0 : StepOf(seen, source), 0}};
  }
}

Box Box::Narrowed(int axis, int64_t length, int64_t to_start, int64_t from_start,
                  int64_t from_step) const {
  Box box = *this;
  Axes<3>::Axis& narrowed = box.axes_[axis];
  narrowed.size = std::max<int64_t>(length, 0);
  if (length <= 0) return box;
  box.origin_[kTo] += to_start * narrowed.strides[kTo];
  box.origin_[kFrom] += from_start * narrowed.strides[kFrom];
  narrowed.strides[kFrom] *= from_step;
  return box;
}

void Box::Tile(int axis, int64_t length, int64_t times) {
  axes_[axis].size = length;
  axes_[rank_++] = {times, {axes_[axis].strides[kTo] * length, 0, 0}};
}

void Box::Interleave(int axis, int64_t length, int64_t times) {
  axes_[axis].size = length;
  axes_[rank_++] = {times, {axes_[axis].strides[kTo], 0, 0}};
  axes_[axis].strides[kTo] *= times;
}

void Box::KeepTriangle(int side, int64_t diagonal) {
  triangular_ = true;
  origin_[kLevel] = -side * std::clamp(diagonal, -kMaxExtentBytes, kMaxExtentBytes);
  axes_[rank_ - 1].strides[kLevel] = side;
  axes_[rank_ - 2].strides[kLevel] = -side;
}

bool Box::empty() const {
  return std::any_of(axes_, axes_ + rank_, [](const auto& axis) { return axis.size == 0; });
}

Sheets<3> Box::Arranged(bool filled) const {
  Axes<3> axes;
  for (int k = rank_ - 1; k >= 0; --k) {
    const auto& strides = axes_[k].strides;
    axes.Add(axes_[k].size, {strides[kTo], filled ? 0 : strides[kFrom], strides[kLevel]});
  }
  axes.SortBy(kTo);
  axes.Merge();

  // If the source is contiguous along some other axis, a sheet spans both and is transposed.
  int down = 1;
  for (int k = 1; k < axes.rank() && std::abs(axes[0].strides[kFrom]) > 1; ++k) {
    if (axes[k].strides[kFrom] == 1) down = k;
  }
  return Sheets<3>(axes, down);
}

Move::Move(const Box& box, bool filled)
    : sheets(box.Arranged(filled)), origin(box.origin_), triangular(box.triangular_) {}

void CopyProblem::Copy(const TensorView& to, const TensorView& from) {
  if (!to.row_major || !from.row_major || to.size != from.size || to.size == 0) {
    return Copy(Box(to, from));
  }
  Move& move = moves.emplace_back(to.size);
  move.to = static_cast<int>(&to - tensors_);
  move.from = static_cast<int>(&from - tensors_);
}

void CopyProblem::Add(const Box& box, bool filled) {
  if (box.empty()) return;
  Move& move = moves.emplace_back(box, filled);
  move.to = static_cast<int>(box.to_ - tensors_);
  if (!filled) move.from = static_cast<int>(box.from_ - tensors_);
}

}  // namespace opsnn
