// What the kernels that follow indices have in common.
#pragma once

#include "backend/cpu/mover.h"
#include "backend/cpu/task.h"
#include "engine/joint_indexing.h"
#include "math/element.h"

namespace opsnn::cpu {

// Indices of type I, `stride` apart.
template <class I>
struct IndexRun {
  const std::byte* data;
  int64_t stride;

  int64_t operator[](int64_t k) const {
    return LoadUnaligned<I>(data + k * stride * int64_t{sizeof(I)});
  }
};

// Calls visit(an IndexRun).
template <class Visit>
void WithIndices(const TensorView& index, int64_t offset, int64_t stride, const Visit& visit) {
  const std::byte* data = ElementAt(index, offset);
  index.dtype == kInt64 ? visit(IndexRun<int64_t>{data, stride})
                        : visit(IndexRun<int32_t>{data, stride});
}

inline int64_t IndexAt(const TensorView& index, int64_t offset) {
  const std::byte* data = ElementAt(index, offset);
  return index.dtype == kInt64 ? LoadUnaligned<int64_t>(data) : LoadUnaligned<int32_t>(data);
}

class IndexTask : public CpuTask {
 protected:
  using CpuTask::CpuTask;

  // Refuses an index that is out of range.
  void CheckIndices(const Indexing& at) const;

  // Likewise, and fills in the places of the merged axis.
  void ResolveIndices(const MergedIndexing& merged) const;

  // Lanes never meet in the table, so threads that share them out need no locks and keep the order.
  EvenSplit SplitLanes(const Indexing& at, int64_t elements_per_lane) const;

  static Description DescribeIndexing(const Indexing& at, const EvenSplit& split,
                                      std::string_view note);
  static Description DescribeIndexing(const JointIndices& joint, const EvenSplit& split,
                                      std::string_view note);
};

// The number of places that MergedIndexing needs room for, which is 0 for an empty result.
int64_t PlacesOf(const JointIndices& joint);

}  // namespace opsnn::cpu
