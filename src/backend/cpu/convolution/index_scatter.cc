#include "backend/cpu/convolution/index_scatter.h"

#include "core/unaligned.h"

namespace opsnn::cpu {
namespace {

enum Operand { kTo, kFrom, kIndices };
using Steps = Axes<3>::Offsets;

// Floats are added, and bits are put in place. Returns the union of the bits that those replace.
template <class T, class Index>
[[gnu::always_inline]] inline uint64_t ScatterRun(std::byte* to, const std::byte* from,
                                                  const std::byte* indices, const Steps steps,
                                                  int64_t per_index, int64_t count) {
  constexpr int64_t kSize = sizeof(T), kIndexSize = sizeof(Index);
  uint64_t replaced = 0;
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; ++i) {
    const auto index = LoadUnaligned<Index>(indices + i * steps[kIndices] * kIndexSize);
    if (index < 0) [[unlikely]] {
      continue;
    }
    std::byte* const place = to + (index * per_index + i * steps[kTo]) * kSize;
    T value = LoadUnaligned<T>(from + i * steps[kFrom] * kSize);
    if constexpr (std::is_floating_point_v<T>) {
      value += LoadUnaligned<T>(place);
    } else {
      replaced |= LoadUnaligned<T>(place);
    }
    StoreUnaligned(place, value);
  }
  return replaced;
}

template <class T, class Index>
[[gnu::noinline]] uint64_t ScatterAnyRun(std::byte* to, const std::byte* from,
                                         const std::byte* indices, const Steps& steps,
                                         int64_t per_index, int64_t count) {
  if (steps == Steps{0, 1, 1} && per_index == 1) {
    return ScatterRun<T, Index>(to, from, indices, {0, 1, 1}, 1, count);
  }
  if (steps == Steps{1, 1, 1}) {
    return ScatterRun<T, Index>(to, from, indices, {1, 1, 1}, per_index, count);
  }
  return ScatterRun<T, Index>(to, from, indices, steps, per_index, count);
}

using RunScatter = decltype(&ScatterAnyRun<float, int32_t>);

template <class T>
RunScatter ScatterFor(DType indices) {
  return indices == kInt64 ? &ScatterAnyRun<T, int64_t> : &ScatterAnyRun<T, int32_t>;
}

bool Scatter(RunScatter scatter, const ImageBlock& to, const ImageBlock& from,
             const ImageBlock& indices) {
  constexpr int kChannels = ImageBlock::kChannels;
  const int64_t per_index = to.PixelStride();
  const bool by_channel = std::abs(to.strides[kChannels]) < std::abs(per_index);
  Axes<3> walk;
  for (const int axis :
       by_channel ? std::array{kChannels, 3, 2, 1} : std::array{3, 2, 1, kChannels}) {
    walk.Add(from.sizes[axis],
             {axis == kChannels ? to.strides[axis] : 0, from.strides[axis], indices.strides[axis]});
  }
  walk.Merge();
  uint64_t replaced = 0;
  walk.ForEachRun(0, walk.size(), [&](const Steps& at, int64_t /*done*/, int64_t length) {
    replaced |= scatter(to.At(at[kTo]), from.At(at[kFrom]), indices.At(at[kIndices]),
                        walk[0].strides, per_index, length);
  });
  return replaced != 0;
}

}  // namespace

void AddAtIndices(const ImageBlock& to, const ImageBlock& from, const ImageBlock& indices) {
  const auto pick = to.dtype == kFloat32 ? &ScatterFor<float> : &ScatterFor<double>;
  Scatter(pick(indices.dtype), to, from, indices);
}

bool PutAtIndices(const ImageBlock& to, const ImageBlock& from, const ImageBlock& indices) {
  const auto pick = IsHalf(to.dtype)       ? &ScatterFor<uint16_t>
                    : to.dtype == kFloat32 ? &ScatterFor<uint32_t>
                                           : &ScatterFor<uint64_t>;
  return Scatter(pick(indices.dtype), to, from, indices);
}

}  // namespace opsnn::cpu
