#include "engine/reduction.h"

#include "engine/fused.h"
#include "engine/lowering.h"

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

Reduction LowerReduction(const Call& call) {
  auto problem = Lower<Reduction>(call);
  if (call.op->program == nullptr) return problem;
  problem.prologue = call.op->program;
  problem.operands = ProgramTensors(call);
  for (const int p : ParamsIn(call.op->sorts.tensors & call.on & ~call.used)) {
    for (int k = 0; k < kMaxReducedInputs; ++k) {
      if (problem.input(k, 0) == call.tensors_of(p).data()) problem.computed = k;
    }
  }
  return problem;
}

std::vector<int> AxesOfWalk(const Reduction& problem, bool reduced) {
  const int rank = problem.ShapeAt(0).rank();
  const TensorView* largest = problem.input(LargestInput(problem, 0), 0);
  std::vector<int> axes;
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (((problem.axes >> axis & 1U) != 0) == reduced) axes.push_back(axis);
  }
  std::ranges::stable_sort(
      axes, {}, [&](int axis) { return std::abs(BroadcastStride(largest, axis, rank)); });
  return axes;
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
