// Operators that move a window over each channel by itself: pooling, resampling and unfolding.
#pragma once

#include "engine/convolution.h"

namespace opsnn {

// Which pixels each position reads, along one axis.
struct PoolAxis {
  enum class Rule {
    kSliding,
    kAdaptive,  // Windows of uneven size that cover the image.
    kNearest,   // One pixel.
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

using PoolAxes = std::array<PoolAxis, 2>;

// The height and the width of x, for each rule. The arrays have been checked, and an empty one has
// its default. They refuse what does not fit x.
PoolAxes SlidingAxes(const TensorView& x, std::span<const int64_t> kernel,
                     std::span<const int64_t> stride, std::span<const int64_t> padding,
                     std::span<const int64_t> dilation, bool ceil_mode);
PoolAxes ResizingAxes(const TensorView& x, PoolAxis::Rule rule, std::span<const int64_t> size);

// Also refuses an empty image, and padding of more than half a kernel.
void CheckPoolable(const TensorView& x, const PoolAxes& axes);

Shape PooledShape(const TensorView& x, const PoolAxes& axes);

// Views are [N, C, H, W] or [C, H, W].
struct PoolingProblem {
  static constexpr std::string_view kEngine = "pooling";
  enum class Kind { kCopy, kMax, kAverage, kAverageBackward };

  Kind kind;
  PoolAxes axes;
  const TensorView &from, &to;
  const TensorView* indices = nullptr;  // Gets h * W + w of each maximum.
  const TensorView* cleared = nullptr;  // Gets zeros.
  bool counts_padding = false;
  int64_t divisor = 0;  // If it is not 0, it replaces the size of every window.

  // Whether each plane has one window, which is all of it, and gives its plain mean.
  bool IsMeanOfPlanes() const;
};

// Adds each element of dy to dx where its maximum was.
struct UnpoolingProblem {
  static constexpr std::string_view kEngine = "unpooling";

  PoolAxes axes;
  const TensorView &dy, &x, &dx;
  const TensorView* indices;  // Without them the maxima are found again in x.
};

// Copies each window to a column: out is [N, C * taps, positions].
struct UnfoldingProblem {
  static constexpr std::string_view kEngine = "unfolding";

  PoolAxes axes;
  const TensorView &x, &out;
};

}  // namespace opsnn
