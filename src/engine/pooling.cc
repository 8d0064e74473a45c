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

}  // namespace

Interval PoolAxis::PixelsOf(int64_t position) const {
  if (rule == Rule::kAdaptive) return Share(position, positions, pixels);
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
  return kind != Kind::kMax && !depth && divisor == 0 &&
         std::ranges::all_of(axes, [](const PoolAxis& axis) {
           return axis.positions == 1 && axis.window.padding == 0 &&
                  axis.PixelsOf(0).count == axis.pixels;
         });
}

VolumeAxes WithDepth(const std::optional<PoolAxis>& depth, const PoolAxes& axes) {
  return {depth.value_or(PoolAxis{PoolAxis::Rule::kSliding, 1, 1}), axes[0], axes[1]};
}

bool CanMiss(const std::optional<PoolAxis>& depth, const PoolAxes& axes) {
  return std::ranges::any_of(WithDepth(depth, axes), [](const PoolAxis& axis) {
    return axis.window.dilation > axis.pixels;
  });
}

template <int kAxes>
std::array<PoolAxis, kAxes> SlidingAxes(const TensorView& x, std::span<const int64_t> kernel,
                                        std::span<const int64_t> stride,
                                        std::span<const int64_t> padding,
                                        std::span<const int64_t> dilation, bool ceil_mode) {
  std::array<PoolAxis, kAxes> axes;
  for (int i = 0; i < kAxes; ++i) {
    const Window window = {ValueFor(kernel, i), ValueFor(stride.empty() ? kernel : stride, i),
                           padding.empty() ? 0 : ValueFor(padding, i),
                           dilation.empty() ? 1 : ValueFor(dilation, i)};
    const int axis = x.rank - kAxes + i;
    axes[i] = {PoolAxis::Rule::kSliding, x.dims[axis],
               CountPositions("kernel", window, x.dims[axis], axis, ceil_mode), window};
  }
  return axes;
}

using Values = std::span<const int64_t>;
template PoolAxes SlidingAxes<2>(const TensorView&, Values, Values, Values, Values, bool);
template VolumeAxes SlidingAxes<3>(const TensorView&, Values, Values, Values, Values, bool);

void CheckPoolable(const TensorView& x, std::span<const PoolAxis> axes) {
  for (const PoolAxis& axis : axes) {
    if (axis.pixels < 1) {
      Refuse("x: expected ", axes.size() == 3 ? "a depth, " : "",
             "a height and a width of at least 1, given shape ", x.shape());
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

void CheckIndexable(std::string_view argument, std::span<const int64_t> sizes) {
  double pixels = 1;
  for (const int64_t size : sizes) pixels *= static_cast<double>(size);
  if (pixels <= 0x1p31) return;
  Refuse(argument, ": expected at most 2^31 pixels, which int32 indices can number, given sizes ",
         sizes);
}

Shape PooledShape(const TensorView& x, std::span<const PoolAxis> axes) {
  Shape shape = x.shape();
  int place = x.rank - static_cast<int>(axes.size());
  for (const PoolAxis& axis : axes) shape[place++] = axis.positions;
  return shape;
}

}  // namespace opsnn
