// What the kernels on tensors of [N, C, pixels...] or [C, pixels...] have in common.
#pragma once

#include "backend/cpu/convolution/image_block.h"
#include "engine/pooling.h"
#include "tiling/even_split.h"

namespace opsnn::cpu {

inline int64_t ImagesOf(const TensorView& view, int pixel_axes = 2) {
  return view.rank == pixel_axes + 2 ? view.dims[0] : 1;
}
inline int64_t ChannelsOf(const TensorView& view, int pixel_axes = 2) {
  return view.dims[view.rank - pixel_axes - 1];
}
inline bool IsPlanar(const TensorView& view, int pixel_axes = 2) {
  return view.strides[view.rank - pixel_axes - 1] != 1;
}

inline DType ArithmeticOf(const TensorView& a, const TensorView& b) {
  return a.dtype == kFloat64 || b.dtype == kFloat64 ? kFloat64 : kFloat32;
}

// Blocks of `step` channels of each image, along the first and the last axis of the grid.
inline BlockGrid ChannelBlocks(const TensorView& view, int64_t step, int pixel_axes = 2) {
  return {{ImagesOf(view, pixel_axes), 1, 1, ChannelsOf(view, pixel_axes)}, {1, 1, 1, step}};
}

inline EvenSplit SplitUnits(int64_t units, int64_t elements, int team) {
  // Fewer take no longer than waking a thread for them.
  constexpr int64_t kElementsPerThread = 1 << 14;
  return SplitEvenly(units, 1, SplitEvenly(elements, kElementsPerThread, team).parts);
}

}  // namespace opsnn::cpu
