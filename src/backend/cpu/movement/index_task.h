// What the kernels that follow indices have in common.
#pragma once

#include "backend/cpu/movement/index_loops.h"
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

inline Indices IndicesAt(const TensorView& index, int64_t offset, int64_t stride) {
  return {ElementAt(index, offset), index.dtype, stride};
}

// Calls visit(an IndexRun).
template <class Visit>
void WithIndices(const Indices& indices, const Visit& visit) {
  indices.dtype == kInt64 ? visit(IndexRun<int64_t>{indices.data, indices.stride})
                          : visit(IndexRun<int32_t>{indices.data, indices.stride});
}

inline int64_t IndexAt(const TensorView& index, int64_t offset) {
  const std::byte* data = ElementAt(index, offset);
  return index.dtype == kInt64 ? LoadUnaligned<int64_t>(data) : LoadUnaligned<int32_t>(data);
}

class IndexTask : public CpuTask {
 protected:
  IndexTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings), loops_(IndexLoopsFor(settings.isa)) {}

  // These refuse an index that is out of range.
  void CheckIndices(std::string_view name, const TensorView& index, int64_t extent) const;
  void CheckIndices(const Indexing& at) const { CheckIndices(at.index_name, at.index, at.extent); }

  // Likewise, and works out the places of the merged axis in `scratch`, of BytesToResolve. Refuses
  // masks whose true elements are not as many as the dense tensor needs, which is the result or
  // else the values that broadcast to it.
  Indexing Resolved(const JointIndices& joint, const TensorView& dense, bool is_result,
                    std::byte* scratch) const;
  static int64_t BytesToResolve(const JointIndices& joint, const Indexing& merged);

  // How the elements of a mask are shared among threads, and how many true ones precede each part.
  struct MaskCensus {
    static constexpr int kMostParts = 64;
    EvenSplit split;
    int64_t before[kMostParts + 1];

    int64_t total() const { return before[split.parts]; }
  };
  EvenSplit SplitMask(const TensorView& mask) const;
  MaskCensus CountTrue(const TensorView& mask) const;
  int64_t CountTrue(const std::byte* mask, int64_t stride, int64_t count) const;

  // Writes where in a run the true elements are, and may overwrite `count` places to do so.
  static void ListTrue(const std::byte* mask, int64_t stride, int32_t count, int32_t* places);

  void CopyWhole(const TensorView& from, const TensorView& to) const;

  // Lanes never meet in the table, so threads that share them out need no locks and keep the order.
  EvenSplit SplitLanes(const Indexing& at, int64_t elements_per_lane) const;

  static Description DescribeIndexing(const Indexing& at, const EvenSplit& split,
                                      std::string_view note);

  const IndexLoops& loops_;

 private:
  TensorView NumbersOfTrue(const TensorView& mask, std::byte* room) const;
  Indexing Placed(const JointIndices& joint, const TensorView& dense, std::byte* places) const;
  bool AddPlaces(const JointIndices& joint, const Subscript& subscript, const Indexing& at,
                 int64_t first, int64_t end) const;
};

}  // namespace opsnn::cpu
