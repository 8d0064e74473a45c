#include "engine/layout.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "math/element.h"

namespace opsnn {
namespace {

// The constant strides let the compiler use vectors for broadcasts and for interleaved pairs.
template <class T>
void CopyStrided(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
                 int64_t count) {
  const auto copy = [=](int64_t to_step, int64_t from_step) {
    constexpr int64_t kSize = sizeof(T);
    for (int64_t i = 0; i < count; ++i) {
      StoreUnaligned(to + i * to_step * kSize, LoadUnaligned<T>(from + i * from_step * kSize));
    }
  };
  if (to_stride != 1) return copy(to_stride, from_stride);
  if (from_stride == 2) return copy(1, 2);
  if (from_stride != 0) return copy(1, from_stride);
  const T value = LoadUnaligned<T>(from);
  for (int64_t i = 0; i < count; ++i) StoreUnaligned(to + i * sizeof(T), value);
}

// Short enough to inline, for the many short rows that a channel's factor is spread over.
template <class T>
[[gnu::always_inline]] inline void Spread(std::byte* to, const std::byte* element, int64_t count) {
  using Block [[gnu::vector_size(16)]] = T;
  constexpr int64_t kSize = sizeof(T), kBlock = sizeof(Block);
  const int64_t bytes = count * kSize;
  if (bytes < 2 * kBlock) return CopyStrided<T>(to, 1, element, 0, count);
  const Block block = Block{} + LoadUnaligned<T>(element);
  const auto store_two = [&](int64_t at) {
    std::memcpy(to + at, &block, kBlock);
    std::memcpy(to + at + kBlock, &block, kBlock);
  };
  for (int64_t at = 0; at < bytes - 2 * kBlock; at += 2 * kBlock) store_two(at);
  store_two(bytes - 2 * kBlock);
}

}  // namespace

void CopyElements(int size, std::byte* to, int64_t to_stride, const std::byte* from,
                  int64_t from_stride, int64_t count) {
  if (count == 0) return;
  if (to_stride == 1 && from_stride == 1) {
    std::memmove(to, from, count * size);
  } else if (size == 1) {
    CopyStrided<uint8_t>(to, to_stride, from, from_stride, count);
  } else if (size == 2) {
    CopyStrided<uint16_t>(to, to_stride, from, from_stride, count);
  } else if (size == 4) {
    CopyStrided<uint32_t>(to, to_stride, from, from_stride, count);
  } else {
    CopyStrided<uint64_t>(to, to_stride, from, from_stride, count);
  }
}

Layout::Layout(const Call& call, const Streams& streams, size_t position, Order order) {
  const TensorView& model = call.tensor(streams.first_written().param, position);
  const auto is_faster = [&](int a, int b) {
    return order == Order::kRowMajor ? a > b
                                     : std::abs(model.strides[a]) < std::abs(model.strides[b]);
  };

  int axes[kMaxRank];
  int count = 0;
  for (int axis = 0; axis < model.rank; ++axis) {
    if (model.dims[axis] == 1) continue;
    int place = count++;
    for (; place > 0 && is_faster(axis, axes[place - 1]); --place) axes[place] = axes[place - 1];
    axes[place] = axis;
  }

  for (const int axis : std::span(axes, count)) {
    const auto continues_last_axis = [&](const Stream& stream) {
      return call.tensor(stream.param, position).strides[axis] ==
             walks_[stream.slot].strides[rank_ - 1] * dims_[rank_ - 1];
    };
    if (rank_ > 0 && std::all_of(streams.begin(), streams.end(), continues_last_axis)) {
      dims_[rank_ - 1] *= model.dims[axis];
      continue;
    }
    for (const Stream& stream : streams) {
      walks_[stream.slot].strides[rank_] = call.tensor(stream.param, position).strides[axis];
    }
    dims_[rank_++] = model.dims[axis];
  }
  if (rank_ == 0) {
    dims_[rank_++] = 1;
    for (const Stream& stream : streams) walks_[stream.slot].strides[0] = 1;
  }

  for (const Stream& stream : streams) {
    const TensorView& tensor = call.tensor(stream.param, position);
    Walk& walk = walks_[stream.slot];
    walk.data = tensor.data();
    walk.element_size = SizeOf(tensor.dtype);
    walk.contiguous = RunLength(stream) == tensor.size;
  }
}

int64_t Layout::RunLength(const Stream& stream) const {
  int64_t length = 1;
  for (int axis = 0; axis < rank_ && walks_[stream.slot].strides[axis] == length; ++axis) {
    length *= dims_[axis];
  }
  return length;
}

Layout::Place Layout::PlaceOf(int64_t first) const {
  Place place{};
  for (int axis = 0; axis + 1 < rank_; first /= dims_[axis++])
    place.index[axis] = first % dims_[axis];
  place.index[rank_ - 1] = first;
  place.left = dims_[0] - place.index[0];
  return place;
}

std::byte* Layout::Address(const Walk& walk, const Place& place) const {
  int64_t offset = 0;
  for (int axis = 0; axis < rank_; ++axis) offset += place.index[axis] * walk.strides[axis];
  return walk.data + offset * walk.element_size;
}

// Calls copy(address, elements done, length) for each stretch along the fastest axis.
template <class CopyRun>
void Layout::ForEachRun(const Walk& walk, int64_t first, int64_t count, CopyRun copy) const {
  if (walk.contiguous) return copy(walk.data + first * walk.element_size, 0, count);

  // Copies, since for all that the compiler knows, a store of bytes may change any member.
  const int64_t row = dims_[0], rows = rank_ > 1 ? dims_[1] : 1;
  const int64_t step = walk.strides[0] * walk.element_size;
  const int64_t pitch = rank_ > 1 ? walk.strides[1] * walk.element_size : 0;
  for (int64_t done = 0; done < count;) {
    const Place place = PlaceOf(first + done);
    std::byte* const sheet = Address(walk, place);
    int64_t offset = 0, back = place.index[0] * step, length = place.left;
    for (int64_t left = rows - place.index[1]; left > 0 && done < count; --left) {
      length = std::min(length, count - done);
      copy(sheet + offset, done, length);
      done += length;
      offset += pitch - back;
      back = 0;
      length = row;
    }
  }
}

void Layout::Gather(const Stream& stream, int64_t first, int64_t count, std::byte* packed) const {
  const Walk& walk = walks_[stream.slot];
  const auto spread = [&]<class T>(T) {
    ForEachRun(walk, first, count, [=](const std::byte* element, int64_t done, int64_t length) {
      Spread<T>(packed + done * sizeof(T), element, length);
    });
  };
  if (walk.strides[0] == 0 && walk.element_size == 4) return spread(uint32_t{});
  if (walk.strides[0] == 0 && walk.element_size == 2) return spread(uint16_t{});
  ForEachRun(walk, first, count, [&](const std::byte* run, int64_t done, int64_t length) {
    CopyElements(walk.element_size, packed + done * walk.element_size, 1, run, walk.strides[0],
                 length);
  });
}

void Layout::Scatter(const Stream& stream, int64_t first, int64_t count,
                     const std::byte* packed) const {
  const Walk& walk = walks_[stream.slot];
  ForEachRun(walk, first, count, [&](std::byte* run, int64_t done, int64_t length) {
    CopyElements(walk.element_size, run, walk.strides[0], packed + done * walk.element_size, 1,
                 length);
  });
}

}  // namespace opsnn
