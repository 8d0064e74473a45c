#include "engine/convolution.h"

#include "core/error.h"

namespace opsnn {
namespace {

// (count - 1) * step + rest, which is then safe to add a few times.
int64_t CheckedSpan(std::string_view argument, int64_t count, int64_t step, int64_t rest) {
  int64_t span = 0;
  if (__builtin_mul_overflow(count - 1, step, &span) || span > kMaxExtentBytes) {
    Refuse(argument, ": expected a span of at most 2^58 pixels, given ", count, " steps of ", step);
  }
  return span + rest;
}

// A tensor's axes 0 and 1 become `first` and `last`, and its spatial axes are made up to three. Its
// axis `grouped` is split in two, of which the groups become axis 4.
TensorView InSixAxes(const TensorView& view, int first, int last, int grouped, int64_t groups) {
  Shape shape = {1, 1, 1, 1, groups, 1}, strides = {0, 0, 0, 0, 0, 0};
  for (int axis = 0; axis < view.rank; ++axis) {
    const int place = axis == 0 ? first : axis == 1 ? last : axis + 4 - view.rank;
    shape[place] = view.dims[axis] / (axis == grouped ? groups : 1);
    strides[place] = StepOf(view, axis);
    if (axis == grouped && groups > 1) strides[4] = shape[place] * strides[place];
  }
  return Restrided(view, shape, strides);
}

TensorView AsOnePixel(const TensorView& channels, int64_t groups) {
  return AsImages(Unsqueezed(Expanded(channels, std::array{channels.size}), 0), groups);
}

RegionSizes RegionSizesOf(const TensorView& view) {
  return {view.dims[0], view.dims[1], view.dims[2], view.dims[3]};
}

}  // namespace

TensorView AsImages(const TensorView& view, int64_t groups) {
  return InSixAxes(view, 0, 5, 1, groups);
}

int64_t CountPositions(std::string_view argument, const Window& window, int64_t pixels, int axis,
                       bool ceil_mode) {
  const int64_t extent = CheckedSpan(argument, window.size, window.dilation, 1);
  const int64_t padded = CheckedSpan("x", pixels, 1, 1 + 2 * window.padding);
  const int64_t room = padded - extent + (ceil_mode ? window.stride - 1 : 0);
  if (room < 0) {
    Refuse(argument, ": expected a dilated kernel no larger than the padded input, which is ",
           padded, " along axis ", axis, ", given ", extent);
  }
  const int64_t last = room / window.stride;
  // The extra window must start before the padding at the end.
  return ceil_mode && last * window.stride >= pixels + window.padding ? last : last + 1;
}

ConvolutionShape ConvolutionPass::shape() const {
  return {.inputs = RegionSizesOf(input),
          .pixels = RegionSizesOf(output),
          .taps = RegionSizesOf(filters),
          .groups = output.dims[4],
          .channels = output.dims[5],
          .windows = windows,
          .channels_last = input.strides[input.dims[5] > 1 ? 5 : 4] == 1,
          .finds_filters = finds_filters,
          .dense_windows = filters.strides[0] != 1 && filters.strides[5] != 1,
          .plain_filters = filters.strides[0] == 1 && filters.dtype == kFloat32,
          .narrow_input = IsHalf(input.dtype),
          .float64 = arithmetic() == kFloat64};
}

DType ConvolutionPass::arithmetic() const {
  if (!IsFloat(filters.dtype)) return kInt64;
  const bool wide = input.dtype == kFloat64 || filters.dtype == kFloat64 ||
                    output.dtype == kFloat64 || (bias && bias->dtype == kFloat64);
  return wide ? kFloat64 : kFloat32;
}

Window ConvolutionArguments::WindowAlong(int axis) const {
  return {w.dims[axis + 2], ValueFor(stride, axis), ValueFor(padding, axis),
          ValueFor(dilation, axis)};
}

Shape ConvolutionArguments::OutputShape() const {
  for (const auto& [name, channels] : {std::pair("x", x.dims[1]), std::pair("w", w.dims[0])}) {
    if (channels % groups == 0) continue;
    Refuse(name, ": expected channels divisible by ", groups, " groups, given ", channels);
  }
  const int axis_in = transposed ? 0 : 1;
  const int64_t channels_in = transposed ? x.dims[1] : x.dims[1] / groups;
  if (w.dims[axis_in] != channels_in) {
    Refuse("w: expected ", channels_in, " input channels on axis ", axis_in, ", for x of shape ",
           x.shape(), " with groups ", groups, ", given shape ", w.shape());
  }
  Shape shape = {x.dims[0], transposed ? CheckedSpan("w", w.dims[1], groups, groups) : w.dims[0]};
  for (int axis = 2; axis < x.rank; ++axis) {
    const Window window = WindowAlong(axis - 2);
    if (window.size < 1) Refuse("w: expected kernel sizes of at least 1, given shape ", w.shape());
    if (!transposed) {
      shape.push_back(CountPositions("w", window, x.dims[axis], axis));
      continue;
    }
    const int64_t extra = ValueFor(output_padding, axis - 2);
    if (extra >= std::max(window.stride, window.dilation)) {
      Refuse("outputPadding: expected values below the stride ", stride, " or the dilation ",
             dilation, ", given ", output_padding);
    }
    if (x.dims[axis] < 1) Refuse("x: expected sizes of at least 1, given shape ", x.shape());
    const int64_t full = CheckedSpan("x", x.dims[axis], window.stride,
                                     CheckedSpan("w", window.size, window.dilation, 1 + extra));
    if (full <= 2 * window.padding) {
      Refuse("padding: expected less than half of the output's ", full, " pixels along axis ", axis,
             ", given ", padding);
    }
    shape.push_back(full - 2 * window.padding);
  }
  return shape;
}

ConvolutionPass ConvolutionArguments::Pass(std::string_view result, const TensorView& input,
                                           const TensorView& filters, const TensorView& output,
                                           bool transposes) const {
  ConvolutionPass pass = {result, AsImages(input, groups),
                          InSixAxes(filters, transposes ? 0 : 5, transposes ? 5 : 0, 0, groups),
                          AsImages(output, groups)};
  for (int axis = 0; axis < 3; ++axis) {
    Window& window = pass.windows[axis];
    if (axis + x.rank >= 5) window = WindowAlong(axis + x.rank - 5);
    window.transposed = transposes;
    // A single tap samples the input, and the pixels between need not be staged.
    if (!transposes && window.size == 1 && window.padding == 0 && window.stride > 1) {
      pass.input = Sliced(pass.input, axis + 1, 0, pass.output.dims[axis + 1], window.stride);
      window.stride = 1;
    }
  }
  return pass;
}

ConvolutionPass ConvolutionArguments::Forward(const TensorView* bias, const TensorView& out) const {
  ConvolutionPass pass = Pass("out", x, w, out, transposed);
  if (bias != nullptr) pass.bias = AsOnePixel(*bias, groups);
  return pass;
}

ConvolutionPass ConvolutionArguments::InputGradient(const TensorView& dy,
                                                    const TensorView& dx) const {
  return Pass("dx", dy, w, dx, !transposed);
}

ConvolutionPass ConvolutionArguments::WeightGradient(const TensorView& dy,
                                                     const TensorView& dw) const {
  ConvolutionPass pass = Pass("dw", transposed ? dy : x, dw, transposed ? x : dy, false);
  pass.finds_filters = true;
  return pass;
}

// A bias is a filter of one tap over an input of ones.
ConvolutionPass ConvolutionArguments::BiasGradient(const TensorView& dy, const TensorView& dbias) {
  static float one = 1;
  // Float64 has only the direct method, whose vectors run along groups.
  const bool wide = dy.dtype == kFloat64 || dbias.dtype == kFloat64;
  const int64_t groups = wide ? std::max<int64_t>(dy.dims[1], 1) : 1;
  const TensorView output = AsImages(dy, groups);
  Shape ones = output.shape();
  ones[5] = 1;
  return {.result = "dbias",
          .input = Expanded(DenseView(kFloat32, {}, &one), ones),
          .filters = AsOnePixel(dbias, groups),
          .output = output,
          .finds_filters = true};
}

}  // namespace opsnn
