#include "backend/sim/rows/work.h"

#include "engine/reduction.h"

namespace opsnn::sim {
namespace {

// The sizes of an empty tensor have no bounds, so this saturates.
int64_t CountAlong(const Shape& shape, const std::vector<int>& axes) {
  __int128 count = 1;
  for (const int axis : axes) count = std::min<__int128>(count * shape[axis], INT64_MAX / 2);
  return static_cast<int64_t>(count);
}

int64_t StrideWithin(const TensorView& view, const Shape& shape, int axis) {
  const int own = axis - (shape.rank() - view.rank);
  return own >= 0 ? StepOf(view, own) : 0;
}

// From an element to the next. Where that is no step at all, there is nothing to gain by runs.
int64_t DistanceAlong(const GlobalAxis& axis) {
  const int64_t stride = std::abs(axis[0].strides[0]);
  return axis.size() > 1 && stride > 0 ? stride : INT64_MAX;
}

}  // namespace

RowJob& RowWork::Begin(std::string name, int64_t rows, int64_t length, bool across) {
  const int phase = jobs.empty() ? 0 : job().phase + 1;
  RowJob& added = jobs.emplace_back();
  added.name = std::move(name);
  added.phase = phase;
  added.rows = rows;
  added.length = length;
  added.across = added.rows_share_blocks = across;
  return added;
}

RowJob& RowWork::Begin(std::string name, const TensorView& lead, const Shape& shape,
                       uint32_t mask) {
  shape_ = shape;
  row_axes_.clear();
  element_axes_.clear();
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    ((mask >> axis & 1U) != 0 ? element_axes_ : row_axes_).push_back(axis);
  }
  std::stable_sort(element_axes_.begin(), element_axes_.end(), [&](int a, int b) {
    return std::abs(StrideWithin(lead, shape, a)) < std::abs(StrideWithin(lead, shape, b));
  });
  RowJob& added =
      Begin(std::move(name), CountAlong(shape, row_axes_), CountAlong(shape, element_axes_), false);
  added.across = DistanceAlong(Along(lead, row_axes_)) < DistanceAlong(Along(lead, element_axes_));
  return added;
}

GlobalAxis RowWork::Along(const TensorView& view, const std::vector<int>& axes) const {
  if (std::ranges::find(shape_, 0) != shape_.end()) return PlainAxis(0, 0);
  GlobalAxis joined;
  for (const int axis : axes) joined.Add(shape_[axis], {StrideWithin(view, shape_, axis)});
  joined.Merge();
  return joined;
}

int RowWork::Argument(const TensorView& view, std::vector<GlobalAxis> axes, Use use) {
  GlobalTensor tensor = ArgumentOf(call, view, std::move(axes));
  // A parameter that is updated in place may be an input here and an output there.
  tensor.role = use == kRead      ? GlobalTensor::Role::kInput
                : use == kWritten ? GlobalTensor::Role::kOutput
                                  : GlobalTensor::Role::kInOut;
  return AddTensor(tensors, std::move(tensor));
}

int RowWork::Flat(const TensorView* view, Use use) {
  return view != nullptr ? Argument(*view, {JoinedAxis(*view, kAllAxes)}, use) : -1;
}

int RowWork::Workspace(std::string name, int64_t count) {
  return AddTensor(tensors, WorkspaceOf(std::move(name), kFloat64, {&count, 1}));
}

int RowWork::Add(RowOperand::Kind kind, int tensor, Use use, int64_t rows_each) {
  if (tensor < 0) return -1;
  job().operands.push_back(
      {kind, tensor, tensors[tensor].dtype, use != kWritten, use != kRead, rows_each});
  const int operand = static_cast<int>(job().operands.size()) - 1;
  if (kind == RowOperand::kElements && use == kRead && job().read_whole < 0)
    job().read_whole = operand;
  return operand;
}

int RowWork::Add(RowOperand::Kind kind, const TensorView* view, Use use, int64_t rows_each) {
  if (view == nullptr) return -1;
  if (kind == RowOperand::kColumns) {
    return Add(kind, Argument(*view, {Along(*view, element_axes_)}, use), use);
  }
  if (kind == RowOperand::kElementPicks) {
    std::vector<int> axes = element_axes_;
    axes.insert(axes.end(), row_axes_.begin(), row_axes_.end());
    const int tensor = Argument(*view, {Along(*view, axes)}, use);
    tensors[tensor].needed = job().rows;
    return Add(kind, tensor);
  }
  if (kind != RowOperand::kElements) return Add(kind, Flat(view, use), use, rows_each);

  const GlobalAxis rows = Along(*view, row_axes_), elements = Along(*view, element_axes_);
  // As in the channels of very small images, a few rows together may make a run.
  constexpr int64_t kShortRun = 16;
  job().rows_share_blocks |=
      DistanceAlong(rows) == 1 || (elements.rank() > 1 && elements[0].size < kShortRun);
  return Add(
      kind,
      Argument(*view, job().across ? std::vector{elements, rows} : std::vector{rows, elements},
               use),
      use);
}

int RowWork::AddByChannel(const TensorView* view) {
  if (view == nullptr) return -1;
  GlobalAxis by_row = JoinedAxis(*view, kAllAxes);
  by_row.Add(job().rows / view->size, {0});
  by_row.Merge();
  return Add(RowOperand::kRows, Argument(*view, {by_row}, kRead));
}

int RowWork::AddTarget(const Labels& labels) {
  job().classes = labels.classes;
  job().ignore_index = labels.ignore_index;
  return job().target = Add(RowOperand::kRows, labels.target);
}

}  // namespace opsnn::sim
