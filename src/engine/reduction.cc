#include "engine/reduction.h"

namespace opsnn {
namespace {

// Fewer terms than this would leave most of a vector empty.
constexpr int64_t kShortRow = 8;

int64_t BroadcastStride(const TensorView* input, int axis, int rank) {
  if (input == nullptr || input->size == 0) return 0;
  const int own = axis - (rank - input->rank);
  return own < 0 || input->dims[own] == 1 ? 0 : input->strides[own];
}

// Gives the strides of an output's axes that are longer than 1, from the last.
class KeptStrides {
 public:
  explicit KeptStrides(const TensorView* view)
      : view_(view != nullptr && view->size > 0 ? view : nullptr),
        axis_(view_ != nullptr ? view_->rank : 0) {}

  int64_t Next() {
    if (view_ == nullptr) return 0;
    for (--axis_; view_->dims[axis_] == 1;) --axis_;
    return view_->strides[axis_];
  }

 private:
  const TensorView* view_;
  int axis_;
};

int LargestInput(const Reduction& problem, size_t position) {
  const auto extent = [&](int k) {
    const TensorView* input = problem.input(k, position);
    return input != nullptr ? input->highest - input->lowest : -1;
  };
  int largest = 0;
  for (int k = 1; k < kMaxReducedInputs; ++k) {
    if (extent(k) > extent(largest)) largest = k;
  }
  return largest;
}

}  // namespace

DType Reduction::DTypeAt(size_t position) const {
  DType promoted = x[position].dtype;
  for (const TensorView* other : others) {
    if (other != nullptr) promoted = Promote(promoted, other->dtype);
  }
  return dtype.value_or(promoted);
}

Shape Reduction::ShapeAt(size_t position) const {
  Shape shape = x[position].shape();
  for (const TensorView* other : others) {
    if (other != nullptr) shape = Broadcast(shape, other->shape()).value_or(shape);
  }
  return shape;
}

ReductionWalk::ReductionWalk(const Reduction& problem, size_t position) {
  const Shape shape = problem.ShapeAt(position);
  KeptStrides out(problem.out.empty() ? nullptr : &problem.out[position]);
  KeptStrides indices(problem.indices);
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const auto stride = [&](int k) {
      return BroadcastStride(problem.input(k, position), axis, shape.rank());
    };
    if ((problem.axes >> axis & 1U) != 0) {
      reduced.Add(shape[axis], {stride(0), stride(1), stride(2), stride(3)});
    } else {
      kept.Add(shape[axis],
               {stride(0), stride(1), stride(2), stride(3), out.Next(), indices.Next()});
    }
  }
  const int largest = LargestInput(problem, position);
  kept.SortBy(largest);
  kept.Merge();
  reduced.SortBy(largest);
  reduced.Merge();

  const int64_t across = std::abs(kept[0].strides[largest]);
  const int64_t along = std::abs(reduced[0].strides[largest]);
  by_columns = kept[0].size > 1 && ((across != 0 && across < along) ||
                                    reduced[0].size < std::min(kShortRow, kept[0].size));
}

}  // namespace opsnn
