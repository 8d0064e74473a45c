// Memory outside the cores, as a kernel addresses it: by the number of an element.
#pragma once

#include <vector>

#include "engine/axes.h"
#include "engine/stream_layout.h"

namespace opsnn::sim {

// Stands for a parameter's number.
inline constexpr int kWorkspace = kMaxParams;

struct GlobalTensor {
  // What the reads of all cores together should come to.
  enum class Reads {
    kNothing,
    kAtMostOnce,
    kEverything,  // Also at most once. A reduction that misses an element is wrong.
    kAnything,
  };

  int param;
  size_t position;
  std::byte* data;
  DType dtype;
  int64_t size;
  Axes<1> walk;  // Numbers the elements.
  Reads reads;
  bool writes;
};

// A position's tensors are neighbours, and every position has the same parameters.
using GlobalTensors = std::vector<GlobalTensor>;

// The streams of a formula, all numbered alike.
GlobalTensors StreamsOf(const Call& call, WalkOrder order);

// The parameter that one of the call's own views was given for.
int ParamOf(const Call& call, const TensorView& view);

// One of the call's own views, numbered row-major but with the axes in `fastest` coming last.
GlobalTensor RowsOf(const Call& call, const TensorView& view, uint32_t fastest,
                    GlobalTensor::Reads reads);

// `count` 8-byte numbers, through which the stages of a kernel talk to each other.
GlobalTensor WorkspaceOf(void* workspace, int64_t count);

}  // namespace opsnn::sim
