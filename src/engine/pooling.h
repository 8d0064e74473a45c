// Operators that move a window over each channel by itself: pooling, folding and unfolding.
#pragma once

#include "engine/convolution.h"

namespace opsnn {

// Which pixels each position reads, along one axis.
struct PoolAxis {
  enum class Rule {
    kSliding,
    kAdaptive,  // Windows of uneven size that cover the image.
  };

  Rule rule;
  int64_t pixels;
  int64_t positions;
  Window window;

  // The first pixel inside the image and how many there are, a dilation apart.
  Interval PixelsOf(int64_t position) const;
  // The positions that read a pixel. Not for a dilated window.
  Interval PositionsOf(int64_t pixel) const;
  // What an average divides by.
  int64_t CountOf(int64_t position, bool with_padding) const;
};

using PoolAxes = std::array<PoolAxis, 2>;    // Height and width.
using VolumeAxes = std::array<PoolAxis, 3>;  // Depth, height and width.

// Without one, an image is a volume of one layer.
VolumeAxes WithDepth(const std::optional<PoolAxis>& depth, const PoolAxes& axes);

// Whether a dilated window may have no pixel inside the image.
bool CanMiss(const std::optional<PoolAxis>& depth, const PoolAxes& axes);

// The last axes of x, for each rule. The arrays have been checked, and an empty one has its
// default. They refuse what does not fit x.
template <int kAxes = 2>
std::array<PoolAxis, kAxes> SlidingAxes(const TensorView& x, std::span<const int64_t> kernel,
                                        std::span<const int64_t> stride,
                                        std::span<const int64_t> padding,
                                        std::span<const int64_t> dilation, bool ceil_mode);
template <int kAxes = 2>
std::array<PoolAxis, kAxes> AdaptiveAxes(const TensorView& x, std::span<const int64_t> size) {
  std::array<PoolAxis, kAxes> axes;
  for (int i = 0; i < kAxes; ++i) {
    axes[i] = {PoolAxis::Rule::kAdaptive, x.dims[x.rank - kAxes + i], ValueFor(size, i)};
  }
  return axes;
}

// Also refuses an empty image, and padding of more than half a kernel.
void CheckPoolable(const TensorView& x, std::span<const PoolAxis> axes);

// Refuses more pixels than int32 indices can number, as a bad value of `argument`.
void CheckIndexable(std::string_view argument, std::span<const int64_t> sizes);

Shape PooledShape(const TensorView& x, std::span<const PoolAxis> axes);

// Views are [N, C, H, W], or with a depth [N, C, D, H, W]. They may lack the N.
struct PoolingProblem {
  static constexpr std::string_view kEngine = "pooling";
  enum class Kind { kMax, kAverage, kAverageBackward };

  Kind kind;
  PoolAxes axes;
  const TensorView &from, &to;
  const TensorView* indices = nullptr;  // Gets (d * H + h) * W + w of each maximum.
  const TensorView* cleared = nullptr;  // Gets zeros.
  bool counts_padding = false;
  int64_t divisor = 0;  // If it is not 0, it replaces the size of every window.
  std::optional<PoolAxis> depth = {};

  int pixel_axes() const { return depth ? 3 : 2; }
  // Whether each plane has one window, which is all of it, and gives its plain mean.
  bool IsMeanOfPlanes() const;
};

// Adds each element of dy to dx where its maximum was.
struct UnpoolingProblem {
  static constexpr std::string_view kEngine = "unpooling";

  PoolAxes axes;
  const TensorView &dy, &x, &dx;
  const TensorView* indices;  // Without them the maxima are found again in x, which has no depth.
  std::optional<PoolAxis> depth = {};
  bool replaces = false;  // Of elements with one index, the last stays instead of their sum.

  int pixel_axes() const { return depth ? 3 : 2; }
};

// Copies each window to a column: out is [N, C * taps, positions].
struct UnfoldingProblem {
  static constexpr std::string_view kEngine = "unfolding";

  PoolAxes axes;
  const TensorView &x, &out;
};

// Adds each column to its window: x is [N, C * taps, positions].
struct FoldingProblem {
  static constexpr std::string_view kEngine = "folding";

  PoolAxes axes;
  const TensorView &x, &out;
};

}  // namespace opsnn
