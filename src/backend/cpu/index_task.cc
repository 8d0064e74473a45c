#include "backend/cpu/index_task.h"

#include <atomic>

#include "core/shape.h"

namespace opsnn::cpu {
namespace {

// A value is in range if neither it nor its distance from the last is negative. That needs no
// comparison, which the baseline's vectors lack for 64 bits.
template <class I>
bool AllInRange(IndexRun<I> run, int64_t count, int64_t extent) {
  using Bits = std::make_unsigned_t<I>;
  const auto last = static_cast<Bits>(std::min<int64_t>(extent - 1, std::numeric_limits<I>::max()));
  Bits signs = 0;
  const auto scan = [&](IndexRun<I> values) {
    for (int64_t k = 0; k < count; ++k) {
      const auto value = static_cast<Bits>(values[k]);
      signs |= value | (last - value);
    }
  };
  run.stride == 1 ? scan({run.data, 1}) : scan(run);
  return static_cast<I>(signs) >= 0;
}

}  // namespace

void IndexTask::CheckIndices(const Indexing& at) const {
  constexpr int64_t kIndicesPerThread = 16 << 10;
  const TensorView& index = at.index;
  if (index.size == 0) return;
  Axes<1> axes;
  for (int k = index.rank - 1; k >= 0; --k) {
    if (StepOf(index, k) != 0) axes.Add(index.dims[k], {index.strides[k]});
  }
  axes.SortBy(0);
  axes.Merge();

  std::atomic<bool> valid = true;
  const auto check = [&](int /*part*/, int64_t first, int64_t end) {
    axes.ForEachRun(first, end - first, [&](const auto& offsets, int64_t /*done*/, int64_t count) {
      WithIndices(index, offsets[0], axes[0].strides[0], [&](auto run) {
        if (!AllInRange(run, count, at.extent)) valid = false;
      });
    });
  };
  const EvenSplit split = SplitEvenly(axes.size(), kIndicesPerThread, team_);
  split.parts == 1 ? check(0, 0, split.units) : InParallel(split, check);
  if (!valid) at.RefuseIndex();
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

}  // namespace opsnn::cpu
