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

std::byte* Layout::Address(const Stream& stream, const Place& place) const {
  const Walk& walk = walks_[stream.slot];
  int64_t offset = 0;
  for (int axis = 0; axis < rank_; ++axis) offset += place.index[axis] * walk.strides[axis];
  return walk.data + offset * walk.element_size;
}

Layout::Sheet Layout::SheetAt(const Stream& stream, int64_t first, int64_t most) const {
  const Walk& walk = walks_[stream.slot];
  if (walk.contiguous) return {walk.data + first * walk.element_size, 1, most, 0};
  const Place place = PlaceOf(first);
  const int64_t rows = std::min(WholeRowsAt(place), most / dims_[0]);
  return {Address(stream, place), std::max<int64_t>(rows, 1), std::min(place.left, most),
          Pitch(stream)};
}

void Layout::Gather(const Stream& stream, int64_t first, int64_t count, std::byte* packed) const {
  const int size = walks_[stream.slot].element_size;
  ForEachSheet(stream, first, count, [&](const Sheet& sheet, int64_t done) {
    for (int64_t row = 0; row < sheet.rows; ++row) {
      CopyElements(size, packed + (done + row * sheet.length) * size, 1,
                   sheet.data + row * sheet.pitch, Stride(stream), sheet.length);
    }
  });
}

void Layout::Scatter(const Stream& stream, int64_t first, int64_t count,
                     const std::byte* packed) const {
  const int size = walks_[stream.slot].element_size;
  ForEachSheet(stream, first, count, [&](const Sheet& sheet, int64_t done) {
    for (int64_t row = 0; row < sheet.rows; ++row) {
      CopyElements(size, sheet.data + row * sheet.pitch, Stride(stream),
                   packed + (done + row * sheet.length) * size, 1, sheet.length);
    }
  });
}

}  // namespace opsnn
