#include "engine/joint_indexing.h"

#include <numeric>

#include "core/error.h"

namespace opsnn {
namespace {

bool SkipsAxis(const TensorView& index) { return index.rank == 1 && index.size == 0; }

}  // namespace

uint32_t EmptyIndices(const TensorView& table, std::span<const TensorView> indices) {
  const auto broadcasts_with_empty = [](const TensorView& index) {
    if (SkipsAxis(index)) return true;
    return kIndexTypes.contains(index.dtype) && (index.rank == 0 || index.dims[index.rank - 1] < 2);
  };
  if (!std::ranges::all_of(indices, broadcasts_with_empty)) return 0;
  uint32_t empty = 0;
  for (size_t position = 0; position < indices.size(); ++position) {
    const TensorView& index = indices[position];
    if (!SkipsAxis(index) || !kIndexTypes.contains(index.dtype)) continue;
    if (index.dtype != table.dtype || position + 1 == indices.size()) empty |= 1U << position;
  }
  return empty;
}

JointIndices JointIndices::Listed(const TensorView& table, std::span<const TensorView> indices,
                                  uint32_t empty) {
  JointIndices joint(table, Form::kListed);
  const int count = static_cast<int>(indices.size());
  // Some axis must have an index, so then the last is one that picks nothing.
  if (empty == 0 && std::ranges::all_of(indices, SkipsAxis)) empty = 1U << (count - 1);
  for (int position = 0, axis = 0; position < count; ++position) {
    const TensorView& index = indices[position];
    const bool is_skipped = SkipsAxis(index) && (empty >> position & 1U) == 0;
    const bool is_mask = !is_skipped && (index.dtype == kBool || index.dtype == kUint8);
    const Subscript subscript{index, axis, is_mask ? std::max(index.rank, 1) : 1, position};
    if ((axis += subscript.axes) > table.rank) {
      Refuse("indices: expected a list for at most ", table.rank, " axes, given one for ", axis);
    }
    if (is_skipped) continue;
    const auto covered = table.shape().subspan(subscript.axis, subscript.axes);
    if (is_mask && !std::ranges::equal(index.shape(), covered)) {
      Refuse(joint.NameOf(subscript), ": expected shape ", covered, " for a mask, given ",
             index.shape());
    }
    if (!is_mask && !kIndexTypes.contains(index.dtype)) {
      Refuse(joint.NameOf(subscript), ": expected dtype int32 or int64, or a mask, given ",
             index.dtype);
    }
    joint.Add(subscript);
  }
  joint.Settle();
  return joint;
}

JointIndices JointIndices::Tuples(const TensorView& table, const TensorView& indices) {
  const int last = indices.rank - 1;
  if (last < 0 || indices.dims[last] < 1 || indices.dims[last] > table.rank) {
    Refuse("indices: expected a last axis of 1 to ", table.rank, " places, given shape ",
           indices.shape());
  }
  JointIndices joint(table, Form::kTuples);
  for (int axis = 0; axis < indices.dims[last]; ++axis) {
    const TensorView column =
        Restrided(indices, indices.shape().first(last), std::span(indices.strides, last),
                  axis * StepOf(indices, last));
    joint.Add({column, axis, 1, axis});
  }
  joint.Settle();
  return joint;
}

JointIndices JointIndices::Along(const TensorView& table, int axis, const TensorView& index) {
  JointIndices joint(table.rank > 0 ? table : Unsqueezed(table, 0), Form::kAlong);
  joint.Add({index, axis, 1, 0});
  joint.Settle();
  return joint;
}

JointIndices JointIndices::Flat(const TensorView& table, const TensorView& index) {
  JointIndices joint(table.rank > 0 ? table : Unsqueezed(table, 0), Form::kFlat);
  joint.Add({index, 0, joint.table.rank, 0});
  joint.Settle();
  return joint;
}

std::string JointIndices::NameOf(const Subscript& subscript) const {
  if (form_ == Form::kFlat || form_ == Form::kAlong) return "index";
  return Concat(form_ == Form::kTuples ? "indices[..., " : "indices[", subscript.position, "]");
}

int64_t JointIndices::ExtentOf(const Subscript& subscript) const {
  if (form_ == Form::kFlat) return table.size;
  return DenseView(kUint8, table.shape().subspan(subscript.axis, subscript.axes)).size;
}

void JointIndices::Add(const Subscript& subscript) {
  subscripts_[count_++] = subscript;
  indexed_ |= ((1U << subscript.axes) - 1) << subscript.axis;
}

void JointIndices::Settle() {
  const Shape one = {1};
  picks = {};
  int64_t most = 0;
  for (const Subscript& each : subscripts()) {
    if (each.is_mask()) most = std::max(most, each.index.size);
    const std::optional<Shape> wider =
        Broadcast(picks, each.is_mask() ? one : Shape(each.index.shape()));
    if (!wider) {
      Refuse(NameOf(each), ": expected a shape that broadcasts with ", picks, ", given ",
             each.index.shape());
    }
    picks = *wider;
  }
  is_open_ = has_masks() && picks[picks.rank() - 1] == 1;
  if (is_open_) picks[picks.rank() - 1] = most;

  const int first = std::countr_zero(indexed_), indexed = std::popcount(indexed_);
  if (std::has_single_bit((indexed_ >> first) + 1)) first_pick = first;
  if (const int rank = table.rank - indexed + picks.rank(); rank > kMaxRank) {
    Refuse("indices: expected a result of rank at most ", kMaxRank, ", given rank ", rank);
  }
}

Shape JointIndices::ResultShape() const {
  Shape shape;
  for (int axis = 0; axis < table.rank; ++axis) {
    if (!IsIndexed(axis)) shape.push_back(table.dims[axis]);
  }
  for (int k = 0; k < picks.rank(); ++k) shape.insert(first_pick + k, picks[k]);
  return shape;
}

void JointIndices::TakeLengthFrom(const TensorView& dense, bool even_if_1) {
  if (!is_open_) return;
  const int last = picks.rank() - 1, axis = first_pick + last + dense.rank - ResultShape().rank();
  if (axis < 0 || (dense.dims[axis] == 1 && !even_if_1)) return;
  picks[last] = std::min(picks[last], dense.dims[axis]);
}

void JointIndices::ReplaceMasks(std::span<const TensorView> numbers) {
  auto next = numbers.begin();
  for (Subscript& each : std::span(subscripts_, count_)) {
    if (each.is_mask()) each.index = *next++;
  }
  Settle();
}

MergedIndexing Merged(const JointIndices& joint, const TensorView& dense, std::byte* places) {
  const Shape result = joint.is_flat() ? Shape(dense.shape()) : joint.ResultShape();
  const TensorView& whole = joint.table;
  if (std::ranges::count(result, 0) > 0) {
    const TensorView none = DenseView(whole.dtype, Shape{0});
    return {{Indexing::Picks::kSlices, {none, DenseView(kInt32, Shape{0}), none, &none}, 0, ""}};
  }

  // The merged axis may interleave with the others, which no view can say: it gets size 1 here.
  Shape table_shape = {1}, table_strides = {0};
  int64_t step = 0, lowest = 0, highest = 0;
  for (int axis = 0; axis < whole.rank; ++axis) {
    const int64_t own = StepOf(whole, axis);
    if (joint.IsIndexed(axis)) {
      step = std::gcd(step, own);
      (own < 0 ? lowest : highest) += own * (whole.dims[axis] - 1);
    } else {
      table_shape.push_back(whole.dims[axis]);
      table_strides.push_back(own);
    }
  }
  step = std::max<int64_t>(step, 1);
  const int64_t extent = (highest - lowest) / step + 1;
  const TensorView table = Restrided(whole, table_shape, table_strides, lowest);

  const Shape& picks = joint.is_flat() ? result : joint.picks;
  Shape dense_shape, dense_strides;
  for (int axis = 0; axis < result.rank(); ++axis) {
    const int pick = axis - joint.first_pick, own = axis + dense.rank - result.rank();
    const int place = pick >= 0 && pick < picks.rank() ? pick : axis;
    dense_shape.insert(place, result[axis]);
    dense_strides.insert(place, own < 0 ? 0 : StepOf(dense, own));
  }

  const TensorView index = DenseView(extent <= INT32_MAX ? kInt32 : kInt64, picks, places);
  const TensorView arranged = Restrided(dense, dense_shape, dense_strides);
  MergedIndexing merged{{Indexing::Picks::kSlices, {table, index, arranged, &table}, 0, ""},
                        -lowest / step};
  merged.at.extent = extent;
  merged.at.step = merged.at.start_step = step;
  merged.at.has_gaps = whole.size / table.size != extent;
  return merged;
}

}  // namespace opsnn
