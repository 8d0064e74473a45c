#include "engine/pooling.h"

#include "core/error.h"

namespace opsnn {
namespace {

// Place i of `from` places, among `to` places: [floor(i * to / from), ceil((i + 1) * to / from)).
Interval Share(int64_t i, int64_t from, int64_t to) {
  const auto share = [=](auto wide) {
    const auto first = static_cast<int64_t>(wide * to / from);
    return Interval{first, static_cast<int64_t>(((wide + 1) * to + from - 1) / from) - first};
  };
  return std::max(from, to) <= INT32_MAX ? share(i) : share(__int128_t{i});
}

// In fp32 as in PyTorch, whose choice at a boundary depends on that rounding.
int64_t Nearest(int64_t position, int64_t positions, int64_t pixels) {
  if (positions == pixels) return position;
  if (positions == 2 * pixels) return position / 2;
  const float scale = static_cast<float>(pixels) / static_cast<float>(positions);
  return std::min(static_cast<int64_t>(static_cast<float>(position) * scale), pixels - 1);
}

}  // namespace

Interval PoolAxis::PixelsOf(int64_t position) const {
  if (rule == Rule::kAdaptive) return Share(position, positions, pixels);
  if (rule == Rule::kNearest) return {Nearest(position, positions, pixels), 1};
  const int64_t start = position * window.stride - window.padding;
  if (start >= 0 && start + window.extent() <= pixels) return {start, window.size};
  const Interval taps =
      Interval::Clipped(CeilQuotient(-start, window.dilation),
                        CeilQuotient(pixels - start, window.dilation), window.size);
  return {start + taps.first * window.dilation, taps.count};
}

Interval PoolAxis::PositionsOf(int64_t pixel) const {
  if (rule == Rule::kAdaptive) return Share(pixel, pixels, positions);
  Window transposed = window;
  transposed.transposed = true;
  return transposed.Sources({pixel, 1}, {0, window.size}, positions);
}

int64_t PoolAxis::CountOf(int64_t position, bool with_padding) const {
  if (!with_padding) return PixelsOf(position).count;
  return std::min(window.size, pixels + 2 * window.padding - position * window.stride);
}

bool PoolingProblem::IsMeanOfPlanes() const {
  const bool averages = kind == Kind::kAverage || kind == Kind::kAverageBackward;
  return averages && divisor == 0 && std::ranges::all_of(axes, [](const PoolAxis& axis) {
           return axis.positions == 1 && axis.window.padding == 0 &&
                  axis.PixelsOf(0).count == axis.pixels;
         });
}

PoolAxes SlidingAxes(const TensorView& x, std::span<const int64_t> kernel,
                     std::span<const int64_t> stride, std::span<const int64_t> padding,
                     std::span<const int64_t> dilation, bool ceil_mode) {
  PoolAxes axes;
  for (int i = 0; i < 2; ++i) {
    const Window window = {ValueFor(kernel, i), ValueFor(stride.empty() ? kernel : stride, i),
                           padding.empty() ? 0 : ValueFor(padding, i),
                           dilation.empty() ? 1 : ValueFor(dilation, i)};
    const int axis = x.rank - 2 + i;
    axes[i] = {PoolAxis::Rule::kSliding, x.dims[axis],
               CountPositions("kernel", window, x.dims[axis], axis, ceil_mode), window};
  }
  return axes;
}

PoolAxes ResizingAxes(const TensorView& x, PoolAxis::Rule rule, std::span<const int64_t> size) {
  return {PoolAxis{rule, x.dims[x.rank - 2], ValueFor(size, 0)},
          PoolAxis{rule, x.dims[x.rank - 1], ValueFor(size, 1)}};
}

void CheckPoolable(const TensorView& x, const PoolAxes& axes) {
  for (const PoolAxis& axis : axes) {
    if (axis.pixels < 1) {
      Refuse("x: expected a height and a width of at least 1, given shape ", x.shape());
    }
    if (std::max(axis.pixels, axis.positions) > kMaxExtentBytes) {
      Refuse("x: expected at most 2^58 pixels and windows along an axis, given ", axis.pixels,
             " and ", axis.positions);
    }
    if (axis.window.padding > axis.window.size / 2) {
      Refuse("padding: expected at most half of the kernel's ", axis.window.size, ", given ",
             axis.window.padding);
    }
  }
}

Shape PooledShape(const TensorView& x, const PoolAxes& axes) {
  Shape shape = x.shape();
  shape[x.rank - 2] = axes[0].positions;
  shape[x.rank - 1] = axes[1].positions;
  return shape;
}

}  // namespace opsnn
