#include "engine/layout.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace opsnn {
namespace {

template <int kSize>
void CopyStrided(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
                 int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride * kSize, from + i * from_stride * kSize, kSize);
  }
}

void CopyElements(int size, std::byte* to, int64_t to_stride, const std::byte* from,
                  int64_t from_stride, int64_t count) {
  if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, count * size);
  } else if (size == 2) {
    CopyStrided<2>(to, to_stride, from, from_stride, count);
  } else if (size == 4) {
    CopyStrided<4>(to, to_stride, from, from_stride, count);
  } else {
    CopyStrided<8>(to, to_stride, from, from_stride, count);
  }
}

}  // namespace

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

// Calls copy(address, elements done, length) for each stretch along the fastest axis.
template <class CopyRun>
void Layout::ForEachRun(const Walk& walk, int64_t first, int64_t count, CopyRun copy) const {
  if (walk.contiguous) return copy(walk.data + first * walk.element_size, 0, count);

  int64_t index[kMaxRank] = {};
  int64_t offset = 0;
  for (int axis = 0; axis < rank_; ++axis) {
    index[axis] = first % dims_[axis];
    first /= dims_[axis];
    offset += index[axis] * walk.strides[axis];
  }
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(count - done, dims_[0] - index[0]);
    copy(walk.data + offset * walk.element_size, done, length);
    done += length;
    offset -= index[0] * walk.strides[0];
    index[0] = 0;
    for (int axis = 1; axis < rank_; ++axis) {
      offset += walk.strides[axis];
      if (++index[axis] < dims_[axis]) break;
      offset -= dims_[axis] * walk.strides[axis];
      index[axis] = 0;
    }
  }
}

void Layout::Gather(const Stream& stream, int64_t first, int64_t count, std::byte* packed) const {
  const Walk& walk = walks_[stream.slot];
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
