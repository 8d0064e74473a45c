#include "engine/stream_layout.h"

#include <algorithm>

#include "engine/strided_copy.h"

namespace opsnn {

StreamAxes AxesOfStreams(const Call& call, const Streams& streams, size_t position,
                         WalkOrder order) {
  const auto tensor = [&](const Stream& stream) -> const TensorView& {
    return call.tensor(stream.param, position);
  };
  const Stream& model = streams.first_written();
  StreamAxes axes;
  StreamAxes::Offsets strides{};
  if (std::ranges::all_of(streams, [&](const Stream& each) { return tensor(each).row_major; })) {
    strides.fill(1);
    axes.Add(tensor(model).size, strides);
  } else {
    for (int axis = tensor(model).rank - 1; axis >= 0; --axis) {
      for (const Stream& stream : streams) strides[stream.slot] = tensor(stream).strides[axis];
      axes.Add(tensor(model).dims[axis], strides);
    }
    if (order == WalkOrder::kMemory) axes.SortBy(model.slot);
  }
  axes.Merge();
  return axes;
}

StreamLayout::StreamLayout(const Call& call, const Streams& streams, size_t position,
                           WalkOrder order)
    : axes_(AxesOfStreams(call, streams, position, order)) {
  for (const Stream& stream : streams) {
    const TensorView& tensor = call.tensor(stream.param, position);
    int64_t run = 1;
    for (int k = 0; k < axes_.rank() && axes_[k].strides[stream.slot] == run; ++k)
      run *= axes_[k].size;
    walks_[stream.slot] = {tensor.data(), SizeOf(tensor.dtype), run == tensor.size};
  }
}

StreamLayout::Place StreamLayout::PlaceOf(int64_t first) const {
  Place place{};
  const int last = axes_.rank() - 1;
  for (int k = 0; k < last; first /= axes_[k++].size) place.index[k] = first % axes_[k].size;
  place.index[last] = first;
  place.left = row_length() - place.index[0];
  return place;
}

std::byte* StreamLayout::Address(const Stream& stream, const Place& place) const {
  const Walk& walk = walks_[stream.slot];
  int64_t offset = 0;
  for (int k = 0; k < axes_.rank(); ++k) offset += place.index[k] * axes_[k].strides[stream.slot];
  return walk.data + offset * walk.element_size;
}

StreamLayout::Sheet StreamLayout::SheetAt(const Stream& stream, int64_t first, int64_t most) const {
  const Walk& walk = walks_[stream.slot];
  if (walk.contiguous) return {walk.data + first * walk.element_size, 1, most, 0};
  const Place place = PlaceOf(first);
  const int64_t rows = std::min(WholeRowsAt(place), most / row_length());
  return {Address(stream, place), std::max<int64_t>(rows, 1), std::min(place.left, most),
          Pitch(stream)};
}

void StreamLayout::Gather(const Stream& stream, int64_t first, int64_t count,
                          std::byte* packed) const {
  const int size = walks_[stream.slot].element_size;
  ForEachSheet(stream, first, count, [&](const Sheet& sheet, int64_t done) {
    for (int64_t row = 0; row < sheet.rows; ++row) {
      CopyElements(size, packed + (done + row * sheet.length) * size, 1,
                   sheet.data + row * sheet.pitch, Stride(stream), sheet.length);
    }
  });
}

void StreamLayout::Scatter(const Stream& stream, int64_t first, int64_t count,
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
