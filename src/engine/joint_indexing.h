// The problems of x[i, :, j]: several indices, which broadcast, pick slices of a table together.
#pragma once

#include "core/shape.h"
#include "engine/indexing.h"

namespace opsnn {

// An index into some neighbouring axes of a table, whose elements it numbers in row-major order.
struct Subscript {
  // A mask stands for the numbers of its elements that are not 0.
  bool is_mask() const { return !kIndexTypes.contains(index.dtype); }

  TensorView index;
  int axis;
  int axes;
  int position;  // Among its like, for messages.
};

class JointIndices {
 public:
  // These four refuse indices that do not fit the table or each other.

  // As in PyTorch, each is for the next axis, and a mask for as many as it has. A tensor of shape
  // [0] skips an axis, unless its position has a bit in `empty`.
  static JointIndices Listed(const TensorView& table, std::span<const TensorView> indices,
                             uint32_t empty = 0);
  // The last axis of `indices` has a place for each leading axis of the table.
  static JointIndices Tuples(const TensorView& table, const TensorView& indices);
  static JointIndices Along(const TensorView& table, int axis, const TensorView& index);
  // One index into all the axes. The dense tensor may have any shape with as many elements.
  static JointIndices Flat(const TensorView& table, const TensorView& index);

  std::span<const Subscript> subscripts() const { return {subscripts_, count_}; }
  std::string NameOf(const Subscript& subscript) const;
  int64_t ExtentOf(const Subscript& subscript) const;
  bool IsIndexed(int axis) const { return (indexed_ >> axis & 1U) != 0; }
  bool is_flat() const { return form_ == Form::kFlat; }
  bool has_masks() const { return std::ranges::any_of(subscripts(), &Subscript::is_mask); }

  // That of table[indices]: the axes without an index, and among them those of `picks`.
  Shape ResultShape() const;

  // Where only masks set the length of the last axis of the picks, that is the most they can give.
  // This takes it from a tensor that is to broadcast to the result, unless it has 1 there.
  void TakeLengthFrom(const TensorView& dense, bool even_if_1);

  // Puts the numbers that each mask stands for, in order, in its place. Refuses those that do not
  // broadcast.
  void ReplaceMasks(std::span<const TensorView> numbers);

  TensorView table;
  Shape picks;         // What the indices broadcast to.
  int first_pick = 0;  // Where that starts in the result.
  bool wraps = true;   // A negative index counts from the back.

 private:
  enum class Form { kListed, kTuples, kAlong, kFlat };

  JointIndices(const TensorView& whole, Form form) : table(whole), form_(form) {}
  void Add(const Subscript& subscript);
  void Settle();

  Form form_;
  Subscript subscripts_[kMaxRank];
  size_t count_ = 0;
  uint32_t indexed_ = 0;
  bool is_open_ = false;
};

// A bit for each index of shape [0] that picks nothing, and so does not skip its axis. op-plugin
// skips one with a tensor of the table's dtype, and never needs to skip the last.
uint32_t EmptyIndices(const TensorView& table, std::span<const TensorView> indices);

// The same picks for the kernels of one index. The indexed axes become one, whose places are the
// multiples of their strides' greatest common divisor, so no layout of the table needs a copy.
struct MergedIndexing {
  // Its index is dense, and holds a place for each pick. A scatter starts from the table itself.
  Indexing at;
  int64_t origin = 0;  // The place of indices that are all 0. Negative strides go below it.
};

// `dense` broadcasts to the result. If that is empty, so are the merged tensors.
MergedIndexing Merged(const JointIndices& joint, const TensorView& dense, std::byte* places);

// dense = table[indices]
struct JointGatherProblem {
  static constexpr std::string_view kEngine = "joint_gather";
  JointIndices joint;
  const TensorView& dense;
};

// table[indices] takes dense, in the row-major order of the picks.
struct JointScatterProblem {
  static constexpr std::string_view kEngine = "joint_scatter";
  JointIndices joint;
  TensorView dense;
  ScatterRule rule = {};
  const TensorView* start = nullptr;  // What the table becomes first, if not itself.
};

}  // namespace opsnn
