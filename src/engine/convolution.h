// A convolution and its gradients, as up to three passes of one form.
#pragma once

#include <optional>
#include <string_view>

#include "tiling/convolution.h"

namespace opsnn {

// Bounds strides, paddings, dilations and groups, so that positions cannot overflow.
inline constexpr int64_t kMaxWindowValue = INT32_MAX;

// An array has a value for each axis, or one for all.
inline int64_t ValueFor(std::span<const int64_t> values, int axis) {
  return values[values.size() == 1 ? 0 : axis];
}

// How many times a window fits along an axis of x. Refuses one that is larger than the padded axis.
int64_t CountPositions(std::string_view argument, const Window& window, int64_t pixels, int axis,
                       bool ceil_mode = false);

// A view of [N, C, pixels...] with the six axes of a pass's input or output.
TensorView AsImages(const TensorView& view, int64_t groups);

// output[n, p, g, o] = bias[g, o] + the sum over channels c and taps t of
//                      input[n, the pixel that t of p reads, g, c] * filters[c, t, g, o]
//
// Each view has six axes, three of them for p or t. A pass that finds the filters reads the other
// two instead: filters = the sum over n and p of input * output.
struct ConvolutionPass {
  std::string_view result;  // The name of the parameter that it writes.
  TensorView input, filters, output;
  std::optional<TensorView> bias;  // With the output's axes.
  std::array<Window, 3> windows;
  bool finds_filters = false;

  ConvolutionShape shape() const;
  // Float64 if any operand is, int64 for integers, and otherwise float32.
  DType arithmetic() const;
};

struct ConvolutionProblem {
  static constexpr std::string_view kEngine = "convolution";
  std::array<std::optional<ConvolutionPass>, 3> passes;
};

// The arguments that a convolution shares with its backward. The arrays have been checked.
struct ConvolutionArguments {
  const TensorView &x, &w;
  std::span<const int64_t> stride, padding, dilation, output_padding;
  bool transposed;
  int64_t groups;

  // Refuses arguments that do not fit together. The rest may only be called after it.
  Shape OutputShape() const;

  ConvolutionPass Forward(const TensorView* bias, const TensorView& out) const;
  ConvolutionPass InputGradient(const TensorView& dy, const TensorView& dx) const;
  ConvolutionPass WeightGradient(const TensorView& dy, const TensorView& dw) const;
  static ConvolutionPass BiasGradient(const TensorView& dy, const TensorView& dbias);

 private:
  Window WindowAlong(int axis) const;
  ConvolutionPass Pass(std::string_view result, const TensorView& input, const TensorView& filters,
                       const TensorView& output, bool transposes) const;
};

}  // namespace opsnn
