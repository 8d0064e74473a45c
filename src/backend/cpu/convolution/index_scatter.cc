#include "backend/cpu/convolution/index_scatter.h"

#include "core/unaligned.h"

namespace opsnn::cpu {
namespace {

constexpr int kChannels = ImageBlock::kChannels;
constexpr int64_t kClearedAhead = 4096;  // In elements.

enum Operand { kTo, kFrom, kIndices };
using Steps = Axes<3>::Offsets;

struct IndexedRun {
  std::byte* to;
  const std::byte *from, *indices;
  Steps steps;
  int64_t per_index, count, cleared;
  uint64_t replaced;  // The union of the bits that were written over.
};

enum class Layout { kPlanar, kChannelsLast, kAny };

// Floats are added, and bits are put in place. Goes from element `i` to the first whose index is
// not that of a cleared pixel, which it returns.
template <class T, class Index, Layout kLayout>
int64_t ScatterRun(IndexedRun& run, int64_t i) {
  constexpr int64_t kSize = sizeof(T), kIndexSize = sizeof(Index);
  const IndexedRun r = run;  // No store can change a local.
  const Steps steps = kLayout == Layout::kAny ? r.steps : Steps{kLayout != Layout::kPlanar, 1, 1};
  const int64_t per_index = kLayout == Layout::kPlanar ? 1 : r.per_index;
  uint64_t replaced = 0;
#pragma GCC unroll 4
  for (; i < r.count; ++i) {
    const int64_t index = LoadUnaligned<Index>(r.indices + i * steps[kIndices] * kIndexSize);
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(r.cleared)) break;
    std::byte* const place = r.to + (index * per_index + i * steps[kTo]) * kSize;
    T value = LoadUnaligned<T>(r.from + i * steps[kFrom] * kSize);
    if constexpr (std::is_floating_point_v<T>) {
      value += LoadUnaligned<T>(place);
    } else {
      replaced |= LoadUnaligned<T>(place);
    }
    StoreUnaligned(place, value);
  }
  run.replaced |= replaced;
  return i;
}

template <class T, class Index>
auto LoopFor(const IndexedRun& run) {
  if (run.steps == Steps{0, 1, 1} && run.per_index == 1)
    return &ScatterRun<T, Index, Layout::kPlanar>;
  if (run.steps == Steps{1, 1, 1}) return &ScatterRun<T, Index, Layout::kChannelsLast>;
  return &ScatterRun<T, Index, Layout::kAny>;
}

}  // namespace

IndexScatter::IndexScatter(const BlockCopier& copier, const ImageBlock& planes)
    : copier_(copier),
      to_{planes.data,
          planes.dtype,
          {1, 1, 1, planes.Rows(), 1, planes.channels()},
          {0, 0, 0, planes.PixelStride(), 0, planes.strides[kChannels]}} {}

void IndexScatter::ClearUpTo(int64_t end) {
  end = std::min(end, to_.sizes[3]);
  if (end <= cleared_) return;
  copier_.Clear(to_.Part({{{}, {}, {}, {cleared_, end - cleared_}}}, {}, {0, to_.channels()}));
  cleared_ = end;
}

template <class T>
bool IndexScatter::Scatter(const ImageBlock& from, const ImageBlock& indices) {
  const bool by_channel = std::abs(to_.strides[kChannels]) < std::abs(to_.strides[3]);
  Axes<3> walk;
  for (const int axis :
       by_channel ? std::array{kChannels, 3, 2, 1} : std::array{3, 2, 1, kChannels}) {
    walk.Add(from.sizes[axis], {axis == kChannels ? to_.strides[axis] : 0, from.strides[axis],
                                indices.strides[axis]});
  }
  walk.Merge();
  IndexedRun run = {.steps = walk[0].strides, .per_index = to_.strides[3], .count = walk[0].size};
  const bool wide = indices.dtype == kInt64;
  const auto loop = wide ? LoopFor<T, int64_t>(run) : LoopFor<T, int32_t>(run);
  const int64_t ahead = by_channel ? kClearedAhead / to_.channels() : kClearedAhead;
  walk.ForEachRun(0, walk.size(), [&](const Steps& at, int64_t /*done*/, int64_t /*length*/) {
    run.to = to_.data + at[kTo] * int64_t{sizeof(T)};
    run.from = from.data + at[kFrom] * int64_t{sizeof(T)};
    run.indices = indices.At(at[kIndices]);
    for (int64_t i = loop(run, 0); i < run.count; i = loop(run, i)) {
      const std::byte* const next = indices.At(at[kIndices] + i * run.steps[kIndices]);
      const int64_t index = wide ? LoadUnaligned<int64_t>(next) : LoadUnaligned<int32_t>(next);
      if (index >= cleared_) ClearUpTo(index + 1 + ahead);
      run.cleared = cleared_;
      if (index < 0) ++i;
    }
  });
  return run.replaced != 0;
}

void IndexScatter::Add(const ImageBlock& from, const ImageBlock& indices) {
  to_.dtype == kFloat32 ? Scatter<float>(from, indices) : Scatter<double>(from, indices);
}

bool IndexScatter::Put(const ImageBlock& from, const ImageBlock& indices) {
  if (IsHalf(to_.dtype)) return Scatter<uint16_t>(from, indices);
  return to_.dtype == kFloat32 ? Scatter<uint32_t>(from, indices)
                               : Scatter<uint64_t>(from, indices);
}

}  // namespace opsnn::cpu
