// Blocks of images and of filters, and how they get between tensors and a thread's scratch memory.
#pragma once

#include <utility>

#include "backend/cpu/convert.h"
#include "backend/cpu/convolution/loops.h"
#include "backend/cpu/copy_loops.h"
#include "core/settings.h"
#include "engine/axes.h"

namespace opsnn::cpu {

// The four axes of a Region, then groups and channels.
struct ImageBlock {
  static constexpr int kRank = 6, kGroups = 4, kChannels = 5;
  using PerAxis = std::array<int64_t, kRank>;

  // Of a view with these six axes.
  static ImageBlock Of(const TensorView& view);
  // Of [N, C, pixels...], or the same without N.
  static ImageBlock OfPlanes(const TensorView& view, int pixel_axes = 2);
  // The same without data, for planning.
  static ImageBlock ShapeOfPlanes(const TensorView& view, int pixel_axes = 2);
  // Of [N, pixels..., C].
  static ImageBlock OfPoints(const TensorView& view);

  std::byte* At(int64_t offset) const { return data + offset * SizeOf(dtype); }
  ImageBlock Part(const Region& region, Interval groups, Interval channels) const;
  // With all their pixels.
  ImageBlock Planes(Interval images, Interval channels) const {
    return Part({images, {0, sizes[1]}, {0, sizes[2]}, {0, sizes[3]}}, {}, channels);
  }
  int64_t channels() const { return sizes[kChannels]; }
  // Of pixels or taps.
  int64_t Rows() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  // Whether the pixels of a plane, in their order, all lie PixelStride apart.
  bool HasEvenPixels() const;
  int64_t PixelStride() const { return strides[sizes[3] > 1 ? 3 : sizes[2] > 1 ? 2 : 1]; }
  PixelGrid Grid() const { return {data, strides[2], strides[3]}; }

  // As large, and dense in the same order of axes, but that `lane_axis`, if there is one, comes
  // first and takes up a multiple of `vector`.
  ImageBlock Packed(std::byte* room, DType as, int lane_axis = -1, int64_t vector = 1) const;
  // As large, and dense as [N, pixels..., C] or as [N, C, pixels...].
  ImageBlock Dense(std::byte* room, DType as, bool channels_last) const;
  bool IsDense(DType as, bool channels_last) const;

  std::byte* data;
  DType dtype;
  PerAxis sizes;
  PerAxis strides;
};

// Hands out a thread's scratch memory as offsets, each on a cache line.
class ScratchLayout {
 public:
  int64_t Take(int64_t bytes) { return std::exchange(bytes_, bytes_ + RoundUp(bytes, kCacheLine)); }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

// Copies that convert, and that transpose in registers where the two sides' fastest axes differ.
class BlockCopier {
 public:
  explicit BlockCopier(Isa isa)
      : loops_(LoopsFor(isa)), copies_(CopyLoopsFor(isa)), convert_rows_(RowConverterFor(isa)) {}

  // Operand 0 of the axes is `to`.
  void Copy(Axes<2> axes, Run<std::byte> to, Run<const std::byte> from) const;
  // With the sizes of `to`.
  void Copy(const ImageBlock& to, const ImageBlock& from) const;
  void Clear(const ImageBlock& block) const;

 private:
  using Axis = Axes<2>::Axis;
  void CopyRows(Axis across, Axis down, Run<std::byte> to, Run<const std::byte> from) const;
  void Transpose(Axis across, Axis down, Run<std::byte> to, Run<const std::byte> from) const;

  const Loops& loops_;
  const CopyLoops& copies_;
  const RowConverter convert_rows_;
};

// Gives a loop its operands as it needs them: in one dtype, with whole vectors along one axis.
class Stager : public BlockCopier {
 public:
  Stager(Isa isa, DType dtype, int lane_axis, int64_t vector)
      : BlockCopier(isa), dtype_(dtype), lane_axis_(lane_axis), vector_(vector) {}

  DType dtype() const { return dtype_; }
  int lane_axis() const { return lane_axis_; }
  int64_t LanesOf(const ImageBlock& block) const {
    return RoundUp(block.sizes[lane_axis_], vector_);
  }

  bool IsReady(const ImageBlock& block) const;
  ImageBlock Room(const ImageBlock& like, std::byte* room) const {
    return like.Packed(room, dtype_, lane_axis_, vector_);
  }
  // A copy, with zeros in the lanes to spare.
  ImageBlock Pack(const ImageBlock& block, std::byte* room) const;

  // These two use the block itself if it is ready. Finish writes back what they did not.
  ImageBlock ToRead(const ImageBlock& block, std::byte* room) const {
    return IsReady(block) ? block : Pack(block, room);
  }
  ImageBlock ToWrite(const ImageBlock& block, std::byte* room) const {
    return IsReady(block) ? block : Room(block, room);
  }
  void Finish(const ImageBlock& block, const ImageBlock& written) const {
    if (written.data != block.data) Copy(block, written);
  }

 private:
  DType dtype_;
  int lane_axis_;
  int64_t vector_;
};

inline const WindowKernels& WindowKernelsFor(Isa isa, DType dtype) {
  return dtype == kFloat64 ? WindowLoopsFor(isa).fp64 : WindowLoopsFor(isa).fp32;
}

// Calls visit(offsets) for each index of the axes, but for up to two that the caller walks itself.
template <class Visit>
void ForEachOffset(const Axes<2>& axes, int left_out, int also_left_out, const Visit& visit) {
  Axes<2> others;
  for (int k = 0; k < axes.rank(); ++k) {
    if (k != left_out && k != also_left_out) others.Add(axes[k].size, axes[k].strides);
  }
  others.Merge();
  const Axes<2>::Offsets step = others[0].strides;
  others.ForEachRun(0, others.size(), [&](const Axes<2>::Offsets& at, int64_t, int64_t length) {
    for (int64_t i = 0; i < length; ++i) visit(at[0] + i * step[0], at[1] + i * step[1]);
  });
}

}  // namespace opsnn::cpu
