#include "backend/cpu/convolution/image_block.h"

namespace opsnn::cpu {
namespace {

template <class Byte>
Run<Byte> Moved(Run<Byte> run, int64_t elements, int64_t stride = 1) {
  return {run.data + elements * SizeOf(run.dtype), run.dtype, stride};
}

}  // namespace

ImageBlock ImageBlock::Of(const TensorView& view) {
  ImageBlock block{view.size > 0 ? view.data() : nullptr, view.dtype};
  std::copy_n(view.dims, kRank, block.sizes.begin());
  std::copy_n(view.strides, kRank, block.strides.begin());
  return block;
}

ImageBlock ImageBlock::OfPlanes(const TensorView& view, int pixel_axes) {
  ImageBlock block = ShapeOfPlanes(view, pixel_axes);
  if (view.size > 0) block.data = view.data();
  return block;
}

ImageBlock ImageBlock::ShapeOfPlanes(const TensorView& view, int pixel_axes) {
  ImageBlock block{nullptr, view.dtype, {1, 1, 1, 1, 1, 1}, {}};
  for (int axis = 0; axis < view.rank; ++axis) {
    const int from_end = view.rank - 1 - axis;
    const int place = from_end < pixel_axes ? 3 - from_end : from_end == pixel_axes ? kChannels : 0;
    block.sizes[place] = view.dims[axis];
    block.strides[place] = StepOf(view, axis);
  }
  return block;
}

ImageBlock ImageBlock::OfPoints(const TensorView& view) {
  TensorView planes = view;
  for (int axis = view.rank - 1; axis > 1; --axis) planes = Transposed(planes, axis, axis - 1);
  return OfPlanes(planes, view.rank - 2);
}

ImageBlock ImageBlock::Part(const Region& region, Interval groups, Interval channels) const {
  ImageBlock part = *this;
  int64_t offset = 0;
  for (int axis = 0; axis < kRank; ++axis) {
    const Interval range = axis == kChannels ? channels : axis == kGroups ? groups : region[axis];
    part.sizes[axis] = range.count;
    offset += range.first * strides[axis];
  }
  if (data != nullptr) part.data = At(offset);
  return part;
}

ImageBlock ImageBlock::Packed(std::byte* room, DType as, int lane_axis, int64_t vector) const {
  const auto rank = [&](int axis) { return axis == lane_axis ? -1 : std::abs(strides[axis]); };
  int order[kRank];
  for (int placed = 0; placed < kRank; ++placed) {
    const int axis = kRank - 1 - placed;
    int at = placed;
    for (; at > 0 && rank(order[at - 1]) > rank(axis); --at) order[at] = order[at - 1];
    order[at] = axis;
  }
  ImageBlock packed{room, as, sizes};
  int64_t stride = 1;
  for (const int axis : order) {
    packed.strides[axis] = stride;
    stride *= axis == lane_axis ? RoundUp(sizes[axis], vector) : sizes[axis];
  }
  return packed;
}

ImageBlock ImageBlock::Dense(std::byte* room, DType as, bool channels_last) const {
  ImageBlock dense{room, as, sizes};
  int64_t stride = 1;
  for (const int axis :
       channels_last ? std::array{kChannels, 3, 2, 1, 0} : std::array{3, 2, 1, kChannels, 0}) {
    dense.strides[axis] = std::exchange(stride, stride * sizes[axis]);
  }
  return dense;
}

bool ImageBlock::HasEvenPixels() const {
  int64_t stride = PixelStride();
  for (int axis = 3; axis > 0; stride *= sizes[axis--]) {
    if (sizes[axis] > 1 && strides[axis] != stride) return false;
  }
  return true;
}

bool ImageBlock::IsDense(DType as, bool channels_last) const {
  const ImageBlock dense = Dense(nullptr, as, channels_last);
  for (int axis = 0; axis < kRank; ++axis) {
    if (sizes[axis] > 1 && strides[axis] != dense.strides[axis]) return false;
  }
  return dtype == as;
}

void BlockCopier::Copy(Axes<2> axes, Run<std::byte> to, Run<const std::byte> from) const {
  axes.SortBy(0);
  axes.Merge();
  // Sheets of two axes: the fastest of `to`, and the fastest of `from` if that is another.
  const bool gathers = axes[0].strides[1] != 0 && axes[0].strides[1] != 1;  // No fill or copy.
  int second = 1;
  for (int k = 2; k < axes.rank() && gathers; ++k) {
    if (axes[k].strides[1] == 1) second = k;
  }
  const Axis across = axes[0], down = second < axes.rank() ? axes[second] : Axis{1, {0, 0}};
  const bool transposes = across.strides[0] == 1 && gathers && down.strides[1] == 1;
  ForEachOffset(axes, 0, second, [&](int64_t to_offset, int64_t from_offset) {
    transposes ? Transpose(across, down, Moved(to, to_offset), Moved(from, from_offset))
               : CopyRows(across, down, Moved(to, to_offset), Moved(from, from_offset));
  });
}

void BlockCopier::Copy(const ImageBlock& to, const ImageBlock& from) const {
  Axes<2> axes;
  for (int axis = 0; axis < ImageBlock::kRank; ++axis) {
    axes.Add(to.sizes[axis], {to.strides[axis], from.strides[axis]});
  }
  Copy(axes, {to.data, to.dtype}, {from.data, from.dtype});
}

void BlockCopier::Clear(const ImageBlock& block) const {
  std::byte zero[sizeof(double)] = {};
  Copy(block, {zero, block.dtype, block.sizes, {}});
}

void BlockCopier::CopyRows(Axis across, Axis down, Run<std::byte> to,
                           Run<const std::byte> from) const {
  if (to.dtype == from.dtype && across.strides[0] == 1) {
    const int size = SizeOf(to.dtype);
    const ByteRows rows = {to.data,   down.strides[0] * size, from.data, down.strides[1] * size,
                           down.size, across.size * size};
    if (across.strides[1] == 1) return copies_.copy(rows);
    if (across.strides[1] == 0) return copies_.fill(rows, size);
  }
  const bool widens = to.dtype == kFloat32 && IsHalf(from.dtype);
  if ((widens || (from.dtype == kFloat32 && IsHalf(to.dtype))) && across.strides[0] == 1 &&
      across.strides[1] == 1 && across.size >= kLeastConvertedColumns) {
    return convert_rows_({to.data, to.dtype, down.strides[0], 1},
                         {const_cast<std::byte*>(from.data), from.dtype, down.strides[1], 1},
                         down.size, across.size);
  }
  if (across.size < 8 && down.size > across.size) std::swap(across, down);
  for (int64_t row = 0; row < down.size; ++row) {
    Convert(loops_, Moved(from, row * down.strides[1], across.strides[1]),
            Moved(to, row * down.strides[0], across.strides[0]), across.size);
  }
}

void BlockCopier::Transpose(Axis across, Axis down, Run<std::byte> to,
                            Run<const std::byte> from) const {
  const int size = SizeOf(from.dtype);
  if (std::min(across.size, down.size) * size < kLeastTransposedBytes) {
    return CopyRows(across, down, to, from);
  }
  if (to.dtype == from.dtype) {
    // Long source rows are read a few at a time, which the processor can prefetch.
    const int64_t band = down.size > across.size ? kCacheLine / size : across.size;
    for (int64_t done = 0, count = 0; done < across.size; done += count) {
      count = across.size - done < 2 * band ? across.size - done : band;
      copies_.transpose(
          {Moved(to, done).data, down.strides[0] * size, Moved(from, done * across.strides[1]).data,
           across.strides[1] * size, down.size, count * size},
          size);
    }
    return;
  }
  alignas(kCacheLine) std::byte turned[16 << 10];
  const int64_t width = std::min<int64_t>(across.size, 256), height = sizeof turned / size / width;
  for (int64_t row = 0; row < down.size; row += height) {
    for (int64_t column = 0; column < across.size; column += width) {
      const int64_t rows = std::min(height, down.size - row);
      const int64_t columns = std::min(width, across.size - column);
      Transpose({columns, across.strides}, {rows, {columns, 1}}, {turned, from.dtype},
                Moved(from, row + column * across.strides[1]));
      Axes<2> axes;
      axes.Add(columns, {1, 1});
      axes.Add(rows, {down.strides[0], columns});
      Copy(axes, Moved(to, row * down.strides[0] + column), {turned, from.dtype});
    }
  }
}

bool Stager::IsReady(const ImageBlock& block) const {
  const int64_t lanes = block.sizes[lane_axis_];
  return block.dtype == dtype_ && lanes % vector_ == 0 &&
         (lanes == 1 || block.strides[lane_axis_] == 1);
}

ImageBlock Stager::Pack(const ImageBlock& block, std::byte* room) const {
  const ImageBlock packed = Room(block, room);
  if (block.sizes[lane_axis_] % vector_ != 0) {
    ImageBlock whole = packed;
    whole.sizes[lane_axis_] = LanesOf(block);
    Clear(whole);
  }
  Copy(packed, block);
  return packed;
}

}  // namespace opsnn::cpu
