// The copy engine's problem: boxes of elements, each copied from another tensor or filled.
#pragma once

#include <vector>

#include "engine/operator.h"
#include "engine/sheets.h"

namespace opsnn {

class Box;

// A box made ready to walk. It holds no address, so it outlives a change of them.
struct Move {
  // Besides its two places, an element has a level. Where that is negative it is filled.
  enum Operand { kTo, kFrom, kLevel };
  static constexpr int kNoTensor = -1;

  // Of a box that is not empty.
  explicit Move(const Box& box, bool filled = false);
  // Between contiguous runs.
  explicit Move(int64_t count) : sheets(Sheets<3>::Axis{count, {1, 1, 0}}) {}

  Sheets<3> sheets;
  Sheets<3>::Offsets origin = {};  // From each tensor's first element.
  int to = kNoTensor;              // Places in Call::tensors.
  int from = kNoTensor;
  bool triangular = false;
  int64_t first_block = 0;  // For the planner.
};

// Some elements of one tensor, and where in another each comes from. Axes are those of `to`.
class Box {
 public:
  // All of `to`, from `seen`, a view of `from` that broadcasts to it or will once it is narrowed.
  Box(const TensorView& to, const TensorView& from, const TensorView& seen);
  Box(const TensorView& to, const TensorView& from) : Box(to, from, from) {}

  // `length` indexes of an axis, which may be none. The source steps by 1 or -1.
  Box Narrowed(int axis, int64_t length, int64_t to_start, int64_t from_start = 0,
               int64_t from_step = 1) const;

  // The source has `length` indexes along the axis, which come as abcabc, or as aabbcc.
  void Tile(int axis, int64_t length, int64_t times);
  void Interleave(int axis, int64_t length, int64_t times);

  // In the last two axes, fills where side * (column - row - diagonal) is negative.
  void KeepTriangle(int side, int64_t diagonal);

  bool empty() const;

 private:
  friend class CopyProblem;
  friend struct Move;

  Sheets<3> Arranged(bool filled) const;

  const TensorView* to_;
  const TensorView* from_;
  Axes<3>::Offsets origin_;
  bool triangular_ = false;
  int rank_;
  Axes<3>::Axis axes_[2 * kMaxRank];
};

// The boxes must not meet.
class CopyProblem {
 public:
  static constexpr std::string_view kEngine = "copy";

  // What is filled in: a scalar argument, which takes the dtype `as` on its way.
  struct Value {
    double number = 0;
    int64_t integer = 0;
    DType dtype = kInt64;
    DType as = kInt64;
  };

  explicit CopyProblem(const Call& call, size_t expected_boxes = 1)
      : tensors_(call.tensors.data()) {
    moves.reserve(expected_boxes);
  }
  CopyProblem(const Call& call, const TensorView& to, const TensorView& from) : CopyProblem(call) {
    Copy(to, from);
  }
  CopyProblem(const Call& call, const Box& only) : CopyProblem(call) { Copy(only); }

  // A whole tensor, from one that broadcasts to it.
  void Copy(const TensorView& to, const TensorView& from);
  void Copy(const Box& box) { Add(box, false); }
  void Fill(const Box& box) { Add(box, true); }

  std::vector<Move> moves;
  Value value;

 private:
  void Add(const Box& box, bool filled);

  const TensorView* tensors_;
};

}  // namespace opsnn
