#include "backend/cpu/movement/index_task.h"

#include <atomic>
#include <numeric>

#include "core/shape.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kIndicesPerThread = 64 << 10;

int64_t BytesOfNumbers(const TensorView& mask) {
  return RoundUp(DenseView(kInt64, mask.shape()).size * SizeOf(kInt64), kCacheLine);
}

Axes<1> RowMajorWalk(const TensorView& tensor) {
  Axes<1> axes;
  for (int k = tensor.rank - 1; k >= 0 && tensor.size > 0; --k) {
    axes.Add(tensor.dims[k], {tensor.strides[k]});
  }
  axes.Merge();
  return axes;
}

}  // namespace

void IndexTask::CheckIndices(std::string_view name, const TensorView& index, int64_t extent) const {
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
      if (!loops_.in_range(IndicesAt(index, offsets[0], axes[0].strides[0]), count, extent)) {
        valid = false;
      }
    });
  };
  const EvenSplit split = SplitEvenly(axes.size(), kIndicesPerThread, team_);
  split.parts == 1 ? check(0, 0, split.units) : InParallel(split, check);
  if (!valid) RefuseIndex(name, index, 0, extent);
}

int64_t IndexTask::BytesToResolve(const JointIndices& joint, const Indexing& merged) {
  int64_t bytes = RoundUp(merged.index.size * SizeOf(merged.index.dtype), kCacheLine);
  for (const Subscript& each : joint.subscripts()) {
    if (each.is_mask()) bytes += BytesOfNumbers(each.index);
  }
  return bytes;
}

Indexing IndexTask::Resolved(const JointIndices& joint, const TensorView& dense, bool is_result,
                             std::byte* scratch) const {
  if (!joint.has_masks()) return Placed(joint, dense, scratch);
  TensorView numbers[kMaxRank];
  size_t masks = 0;
  for (const Subscript& each : joint.subscripts()) {
    if (!each.is_mask()) continue;
    numbers[masks++] = NumbersOfTrue(each.index, scratch);
    scratch += BytesOfNumbers(each.index);
  }
  JointIndices plain = joint;
  plain.ReplaceMasks({numbers, masks});
  const Shape shape = plain.ResultShape();
  if (!is_result) {
    ExpectBroadcastsTo("values", dense, shape);
  } else if (!std::ranges::equal(shape, joint.ResultShape())) {
    Refuse("out: expected shape ", shape, " for these masks, given ", dense.shape());
  }
  return Placed(plain, dense, scratch);
}

Indexing IndexTask::Placed(const JointIndices& joint, const TensorView& dense,
                           std::byte* places) const {
  constexpr int64_t kStretch = 2048;  // Its places stay in L1 for all the indices.
  const MergedIndexing merged = Merged(joint, dense, places);
  const Indexing& at = merged.at;
  std::atomic<bool> valid = true;
  const auto resolve = [&](int /*part*/, int64_t first, int64_t end) {
    for (; first < end; first += kStretch) {
      const int64_t count = std::min(kStretch, end - first);
      if (at.index.dtype == kInt32) {
        std::fill_n(reinterpret_cast<int32_t*>(places) + first, count, merged.origin);
      } else {
        std::fill_n(reinterpret_cast<int64_t*>(places) + first, count, merged.origin);
      }
      for (const Subscript& each : joint.subscripts()) {
        if (!AddPlaces(joint, each, at, first, first + count)) valid = false;
      }
    }
  };
  const EvenSplit split = SplitEvenly(at.index.size, kIndicesPerThread / 4, team_);
  split.parts == 1 ? resolve(0, 0, split.units) : InParallel(split, resolve);
  if (valid) return at;

  for (const Subscript& each : joint.subscripts()) {
    if (AddPlaces(joint, each, at, 0, at.index.size)) continue;
    const int64_t extent = joint.ExtentOf(each);
    RefuseIndex(joint.NameOf(each), each.index, joint.wraps ? -extent : 0, extent);
  }
  Refuse("indices: expected values that stay as they are during the call");
}

bool IndexTask::AddPlaces(const JointIndices& joint, const Subscript& subscript, const Indexing& at,
                          int64_t first, int64_t end) const {
  if (joint.table.size == 0) return false;  // An indexed axis is empty, since the result is not.
  const TensorView& index = subscript.index;
  Axes<1> picks, axes;
  for (int k = joint.picks.rank() - 1, own = index.rank - 1; k >= 0; --k, --own) {
    picks.Add(joint.picks[k], {own < 0 ? 0 : StepOf(index, own)});
  }
  for (int k = subscript.axis + subscript.axes - 1; k >= subscript.axis; --k) {
    axes.Add(joint.table.dims[k], {StepOf(joint.table, k) / at.step});
  }
  picks.Merge();
  axes.Merge();

  const int64_t extent = axes.size(), wrap = joint.wraps ? extent : 0, stride = picks[0].strides[0];
  bool valid = true;
  picks.ForEachRun(first, end - first, [&](const auto& offsets, int64_t done, int64_t count) {
    if (axes.rank() == 1) {
      valid &=
          loops_.add_places(IndicesAt(index, offsets[0], stride), count, extent, wrap,
                            axes[0].strides[0], at.index.dtype, ElementAt(at.index, first + done));
      return;
    }
    // No one stride leads through these axes, so each number is taken apart.
    for (int64_t k = 0; k < count && valid; ++k) {
      const int64_t given = IndexAt(index, offsets[0] + k * stride);
      if (valid = given >= -wrap && given < extent; !valid) return;
      const int64_t place =
          IndexAt(at.index, first + done + k) + axes.OffsetsOf(given < 0 ? given + wrap : given)[0];
      std::byte* const to = ElementAt(at.index, first + done + k);
      at.index.dtype == kInt32 ? StoreUnaligned(to, static_cast<int32_t>(place))
                               : StoreUnaligned(to, place);
    }
  });
  return valid;
}

int64_t IndexTask::CountTrue(const std::byte* mask, int64_t stride, int64_t count) const {
  if (stride == 0) return *mask != std::byte{0} ? count : 0;
  if (stride == 1) return loops_.count_true(mask, count);
  int64_t found = 0;
  for (int64_t k = 0; k < count; ++k) found += mask[k * stride] != std::byte{0} ? 1 : 0;
  return found;
}

EvenSplit IndexTask::SplitMask(const TensorView& mask) const {
  return SplitEvenly(mask.size, kIndicesPerThread / 2, std::min(team_, MaskCensus::kMostParts));
}

IndexTask::MaskCensus IndexTask::CountTrue(const TensorView& mask) const {
  MaskCensus census{SplitMask(mask), {}};
  const Axes<1> axes = RowMajorWalk(mask);
  InParallel(census.split, [&](int part, int64_t first, int64_t end) {
    int64_t found = 0;
    axes.ForEachRun(first, end - first, [&](const auto& offsets, int64_t /*done*/, int64_t count) {
      found += CountTrue(ElementAt(mask, offsets[0]), axes[0].strides[0], count);
    });
    census.before[part + 1] = found;
  });
  std::partial_sum(census.before, census.before + census.split.parts + 1, census.before);
  return census;
}

void IndexTask::ListTrue(const std::byte* mask, int64_t stride, int32_t count, int32_t* places) {
#pragma GCC unroll 4
  for (int32_t k = 0; k < count; ++k) {
    *places = k;
    places += mask[k * stride] != std::byte{0} ? 1 : 0;
  }
}

TensorView IndexTask::NumbersOfTrue(const TensorView& mask, std::byte* room) const {
  constexpr int64_t kStretch = 1024;
  const MaskCensus census = CountTrue(mask);
  const Axes<1> axes = RowMajorWalk(mask);
  const int64_t stride = axes[0].strides[0];
  InParallel(census.split, [&](int part, int64_t first, int64_t end) {
    int64_t* next = reinterpret_cast<int64_t*>(room) + census.before[part];
    int32_t places[kStretch];
    for (; first < end; first += kStretch) {
      const auto list = [&](const auto& offsets, int64_t done, int64_t count) {
        const int64_t found = CountTrue(ElementAt(mask, offsets[0]), stride, count);
        if (found > 0) ListTrue(ElementAt(mask, offsets[0]), stride, count, places);
        for (int64_t k = 0; k < found; ++k) next[k] = first + done + places[k];
        next += found;
      };
      axes.ForEachRun(first, std::min(kStretch, end - first), list);
    }
  });
  return DenseView(kInt64, Shape{census.total()}, room);
}

void IndexTask::CopyWhole(const TensorView& from, const TensorView& to) const {
  if (to.size == 0 || from.data() == to.data()) return;
  const Move move(Box(to, from));
  const int size = SizeOf(to.dtype);
  const auto copy = [&](int /*part*/, int64_t first, int64_t end) {
    Mover(settings_, to.size * size).Copy(move, &from, to, nullptr, first, end);
  };
  InParallel(SplitEvenly(to.size, kCopyBytesPerThread / size, team_), copy);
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
