#include "engine/joint_indexing.h"

#include <numeric>

#include "core/error.h"
#include "math/element.h"

namespace opsnn {
namespace {

bool SkipsAxis(const TensorView& index) { return index.rank == 1 && index.size == 0; }

std::string NameOf(int axis) { return Concat("indices[", axis, "]"); }

// The stride of one axis of a shape that the view broadcasts to.
int64_t StepAlong(const TensorView& view, int axis, int rank) {
  const int own = axis + view.rank - rank;
  return own < 0 ? 0 : StepOf(view, own);
}

// Unsigned, so that a wild index wraps before it is refused.
template <class I>
bool AddEach(const std::byte* indices, int64_t stride, uint64_t extent, uint64_t weight,
             std::byte* places, int64_t count) {
  bool valid = true;
  for (int64_t k = 0; k < count; ++k) {
    const int64_t given = LoadUnaligned<I>(indices + k * stride * int64_t{sizeof(I)});
    const uint64_t index = static_cast<uint64_t>(given) + (given < 0 ? extent : 0);
    valid &= index < extent;
    std::byte* const place = places + k * int64_t{sizeof index};
    StoreUnaligned(place, LoadUnaligned<uint64_t>(place) + index * weight);
  }
  return valid;
}

}  // namespace

JointIndices::JointIndices(const TensorView& given_table, std::span<const TensorView> given_indices)
    : table(given_table), indices(given_indices) {
  const int count = static_cast<int>(indices.size());
  // Some axis must have an index, so then the last is one that picks nothing.
  const bool skips_all = std::ranges::all_of(indices, SkipsAxis);
  for (int axis = 0; axis < count; ++axis) {
    const TensorView& index = indices[axis];
    if (skips_all ? axis < count - 1 : SkipsAxis(index)) continue;
    if (!kIndexTypes.contains(index.dtype)) {
      Refuse(NameOf(axis), ": expected dtype int32 or int64, given ", index.dtype);
    }
    const std::optional<Shape> wider = Broadcast(picks, index.shape());
    if (!wider) {
      Refuse(NameOf(axis), ": expected a shape that broadcasts with ", picks, ", given ",
             index.shape());
    }
    picks = *wider;
    indexed_ |= 1U << axis;
  }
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

MergedIndexing::MergedIndexing(const JointIndices& joint, const TensorView& dense,
                               std::byte* places)
    : joint_(joint), places_(DenseView(kInt64, joint.picks, places)) {
  const TensorView& table = joint.table;
  // The merged axis may interleave with the others, which no view can say: it gets size 1 here.
  Shape table_shape = {1}, table_strides = {0};
  int64_t lowest = 0, highest = 0;
  for (int axis = 0; axis < table.rank; ++axis) {
    const int64_t step = StepOf(table, axis);
    if (joint.IsIndexed(axis)) {
      step_ = std::gcd(step_, step);
      (step < 0 ? lowest : highest) += step * (table.dims[axis] - 1);
    } else {
      table_shape.push_back(table.dims[axis]);
      table_strides.push_back(step);
    }
  }
  step_ = std::max<int64_t>(step_, 1);
  origin_ = -lowest / step_;
  table_ = Restrided(table, table_shape, table_strides, lowest);

  const Shape result = joint.ResultShape();
  Shape dense_shape, dense_strides;
  for (int axis = 0; axis < result.rank(); ++axis) {
    const int pick = axis - joint.first_pick;
    const int place = pick >= 0 && pick < joint.picks.rank() ? pick : axis;
    dense_shape.insert(place, result[axis]);
    dense_strides.insert(place, StepAlong(dense, axis, result.rank()));
  }
  dense_ = Restrided(dense, dense_shape, dense_strides);

  at_.emplace(Indexing::Picks::kSlices, Indexing::Tensors{table_, places_, dense_, &table_}, 0,
              "indices");
  at_->extent = (highest - lowest) / step_ + 1;
  at_->step = at_->start_step = step_;
}

bool MergedIndexing::Resolve(int64_t first, int64_t end) const {
  constexpr int64_t kStretch = 2048;  // Its places stay in L1 for all the indices.
  bool valid = true;
  for (; first < end; first += kStretch) {
    const int64_t last = std::min(first + kStretch, end);
    std::fill_n(reinterpret_cast<int64_t*>(places_.data()) + first, last - first, origin_);
    for (int axis = 0; axis < joint_.table.rank; ++axis) {
      if (joint_.IsIndexed(axis)) valid &= AddPlaces(axis, first, last);
    }
  }
  return valid;
}

bool MergedIndexing::AddPlaces(int axis, int64_t first, int64_t end) const {
  const TensorView& index = joint_.indices[axis];
  Axes<1> axes;
  for (int k = places_.rank - 1; k >= 0; --k) {
    axes.Add(places_.dims[k], {StepAlong(index, k, places_.rank)});
  }
  axes.Merge();
  const auto add = index.dtype == kInt64 ? &AddEach<int64_t> : &AddEach<int32_t>;
  const int64_t extent = joint_.table.dims[axis], weight = StepOf(joint_.table, axis) / step_;
  bool valid = true;
  axes.ForEachRun(first, end - first, [&](const auto& offsets, int64_t done, int64_t count) {
    valid &= add(ElementAt(index, offsets[0]), axes[0].strides[0], extent, weight,
                 ElementAt(places_, first + done), count);
  });
  return valid;
}

void MergedIndexing::RefuseIndices() const {
  for (int axis = 0; axis < joint_.table.rank; ++axis) {
    if (!joint_.IsIndexed(axis) || AddPlaces(axis, 0, places_.size)) continue;
    const int64_t extent = joint_.table.dims[axis];
    RefuseIndex(NameOf(axis), joint_.indices[axis], -extent, extent);
  }
  Refuse("indices: expected values that stay as they are during the call");
}

}  // namespace opsnn
