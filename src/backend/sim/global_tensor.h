// Memory outside the cores, as a kernel addresses it: tensors, and the boxes of them that it
// copies.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "engine/axes.h"
#include "engine/stream_layout.h"

namespace opsnn::sim {

inline constexpr int kMostBoxAxes = 10;

// One axis of a tensor as a kernel sees it. It may join several axes of the caller's view.
using GlobalAxis = Axes<1>;

GlobalAxis PlainAxis(int64_t size, int64_t stride);

// The view's axes that have a bit in `mask`, numbered in row-major order.
GlobalAxis JoinedAxis(const TensorView& view, uint32_t mask);

struct GlobalTensor {
  enum class Role {
    kInput,
    kOutput,  // Holds nothing at first. It may be read or added to once a barrier follows a store.
    kInOut,   // Updated in place.
    kWorkspace,  // Like an output. Its task finds the memory.
  };

  // What the copies of all cores together must come to. The last is for the reads of a method that
  // needs a second look at what no buffer can keep.
  enum class Coverage { kAnything, kAtMostOnce, kExactlyOnce, kAtLeastOnce };

  std::string name;
  Role role;
  DType dtype;
  std::byte* data;               // Null in a run without data.
  std::vector<GlobalAxis> axes;  // 1 to kMostBoxAxes. Elements are numbered with the last fastest.
  Coverage reads = Coverage::kAnything;
  Coverage writes = Coverage::kExactlyOnce;  // A workspace may have gaps.
  // Whether the cores' shares are shown, and judged, by what they store here. If no tensor says so,
  // it is the first that is written.
  bool shows_shares = false;
  // How many elements any kernel would have to read, where that is fewer than it has.
  int64_t needed = INT64_MAX;

  int64_t size() const;
};

using GlobalTensors = std::vector<GlobalTensor>;

// Appends a tensor, and returns its number.
int AddTensor(GlobalTensors& tensors, GlobalTensor tensor);

// One of the call's own views, with the name and the role of its parameter.
GlobalTensor ArgumentOf(const Call& call, const TensorView& view, std::vector<GlobalAxis> axes);

// Dense and row-major. Refuses a shape that overflows.
GlobalTensor WorkspaceOf(std::string name, DType dtype, std::span<const int64_t> shape);

// The streams of a formula, position by position, each with one axis and all numbered alike.
// Its flags, if it raises any, come last.
GlobalTensors StreamsOf(const Call& call, WalkOrder order);

// The indexes that a copy takes of one axis.
struct Span {
  int64_t first = 0, count = 1, step = 1;
  // Places around them in the local buffer, which CopyIn pads and CopyOut skips.
  int64_t before = 0, after = 0;
  // Whether the data say which `count` indexes: these, which are null in a run without data.
  bool is_picked = false;
  const int64_t* picks = nullptr;

  static Span Picked(const int64_t* picks, int64_t count) {
    return {.count = count, .is_picked = true, .picks = picks};
  }
  int64_t operator[](int64_t i) const { return is_picked ? picks[i] : first + i * step; }
  int64_t room() const { return before + count + after; }
};

// A span for each axis of a tensor. In a local buffer the box is dense, with the last axis fastest,
// so a copy rearranges whatever lies otherwise in global memory.
struct GlobalBox {
  GlobalBox(int tensor_number, std::initializer_list<Span> given = {}) : tensor(tensor_number) {
    for (const Span& span : given) Add(span);
  }
  // Elements [first, first + count) of a tensor with one axis.
  GlobalBox(int tensor_number, int64_t first, int64_t count)
      : GlobalBox(tensor_number, {{first, count}}) {}

  void Add(const Span& span) { spans_[rank_++] = span; }
  std::span<const Span> spans() const { return {spans_, rank_}; }

  // In the local buffer, padding included. These two saturate.
  int64_t room() const;
  int64_t count() const;

  int tensor;

 private:
  size_t rank_ = 0;
  Span spans_[kMostBoxAxes];
};

}  // namespace opsnn::sim
