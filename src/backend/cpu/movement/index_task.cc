#include "backend/cpu/movement/index_task.h"

#include <atomic>

#include "backend/cpu/movement/index_loops.h"
#include "core/shape.h"

namespace opsnn::cpu {

constexpr int64_t kIndicesPerThread = 64 << 10;

void IndexTask::CheckIndices(const Indexing& at) const {
  const TensorView& index = at.index;
  if (index.size == 0) return;
  Axes<1> axes;
  for (int k = index.rank - 1; k >= 0; --k) {
    if (StepOf(index, k) != 0) axes.Add(index.dims[k], {index.strides[k]});
  }
  axes.SortBy(0);
  axes.Merge();

  const auto in_range = IndexLoopsFor(settings_.isa).in_range;
  std::atomic<bool> valid = true;
  const auto check = [&](int /*part*/, int64_t first, int64_t end) {
    axes.ForEachRun(first, end - first, [&](const auto& offsets, int64_t /*done*/, int64_t count) {
      if (!in_range(index.dtype, ElementAt(index, offsets[0]), axes[0].strides[0], count,
                    at.extent)) {
        valid = false;
      }
    });
  };
  const EvenSplit split = SplitEvenly(axes.size(), kIndicesPerThread, team_);
  split.parts == 1 ? check(0, 0, split.units) : InParallel(split, check);
  if (!valid) RefuseIndex(at.index_name, index, 0, at.extent);
}

void IndexTask::ResolveIndices(const MergedIndexing& merged) const {
  std::atomic<bool> valid = true;
  const auto resolve = [&](int /*part*/, int64_t first, int64_t end) {
    if (!merged.Resolve(first, end)) valid = false;
  };
  const EvenSplit split = SplitEvenly(merged.at().index.size, kIndicesPerThread / 4, team_);
  split.parts == 1 ? resolve(0, 0, split.units) : InParallel(split, resolve);
  if (!valid) merged.RefuseIndices();
}

EvenSplit IndexTask::SplitLanes(const Indexing& at, int64_t elements_per_lane) const {
  const int size = SizeOf(at.table.dtype);
  const int64_t enough =
      CeilDiv(kCopyBytesPerThread / size, std::max<int64_t>(elements_per_lane, 1));
  // Threads that wrote side by side would pass lines to and fro.
  const int64_t apart = at.LanesAreInner() ? 4 * kCacheLine / size : 1;
  return SplitEvenly(at.empty() ? 0 : at.lanes.size(), std::max(enough, apart), team_);
}

CpuTask::Description IndexTask::DescribeIndexing(const Indexing& at, const EvenSplit& split,
                                                 std::string_view note) {
  Description description{.notes = {std::string(note)}, .split = split};
  description.plan.Add("extent", at.extent)
      .Add("picks", at.picks.size())
      .Add("lanes", at.lanes.size());
  return description;
}

CpuTask::Description IndexTask::DescribeIndexing(const JointIndices& joint, const EvenSplit& split,
                                                 std::string_view note) {
  Description description{.notes = {"The indices are merged into one.", std::string(note)},
                          .split = split};
  description.plan.Add("picks", PlacesOf(joint));
  return description;
}

int64_t PlacesOf(const JointIndices& joint) {
  return DenseView(kUint8, joint.ResultShape()).size > 0 ? DenseView(kInt64, joint.picks).size : 0;
}

}  // namespace opsnn::cpu
