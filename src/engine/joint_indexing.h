// The problems of x[i, :, j]: several indices, which broadcast, pick slices of a table together.
#pragma once

#include "core/shape.h"
#include "engine/indexing.h"

namespace opsnn {

// Index k is for axis k of the table, and a negative value counts from the back.
class JointIndices {
 public:
  // Refuses indices that do not fit the table or each other.
  JointIndices(const TensorView& table, std::span<const TensorView> indices);

  // False for an axis beyond the list, and for one that the list skips with a tensor of shape [0].
  bool IsIndexed(int axis) const { return (indexed_ >> axis & 1U) != 0; }

  // That of table[indices]: the axes without an index, and among them those of `picks`.
  Shape ResultShape() const;

  const TensorView& table;
  std::span<const TensorView> indices;
  Shape picks;         // What the indices broadcast to.
  int first_pick = 0;  // Where that starts in the result.

 private:
  uint32_t indexed_ = 0;
};

// The same picks for the kernels of one index. The indexed axes become one, whose places are the
// multiples of their strides' greatest common divisor, so no layout of the table needs a copy.
class MergedIndexing {
 public:
  // `dense` broadcasts to the result, which may not be empty. `places` has an int64 for each pick.
  MergedIndexing(const JointIndices& joint, const TensorView& dense, std::byte* places);
  MergedIndexing(const MergedIndexing&) = delete;
  MergedIndexing& operator=(const MergedIndexing&) = delete;

  // Sums start from the table itself.
  const Indexing& at() const { return *at_; }

  // Works out the places of picks [first, end). Returns false if an index is out of range.
  bool Resolve(int64_t first, int64_t end) const;
  [[noreturn]] void RefuseIndices() const;

 private:
  bool AddPlaces(int axis, int64_t first, int64_t end) const;

  const JointIndices& joint_;
  int64_t step_ = 0;
  int64_t origin_ = 0;  // The place of indices that are all 0. Negative strides go below it.
  TensorView table_, places_, dense_;
  std::optional<Indexing> at_;
};

// dense = table[indices]
struct JointGatherProblem {
  static constexpr std::string_view kEngine = "joint_gather";
  JointIndices joint;
  const TensorView& dense;
};

// table[indices] = dense, or += dense, in the row-major order of the picks.
struct JointScatterProblem {
  static constexpr std::string_view kEngine = "joint_scatter";
  JointIndices joint;
  const TensorView& dense;
  bool sums;
};

}  // namespace opsnn
