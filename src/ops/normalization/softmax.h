// Softmax, its logarithm and their gradients.
#pragma once

#include "engine/arguments.h"
#include "engine/normalization.h"

namespace opsnn::ops {

template <bool kLog>
struct AnySoftmax {
  static constexpr auto kParams =
      Params(Input("x", "the scores").SafeIfSame(), Int("dim", "the axis to normalise along"),
             Output("out", "the result, shaped like x"));

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.axis("dim", x.rank);
    a.Output("out", x.shape(), x.dtype);
  }

  static SoftmaxProblem Lower(const auto& a) {
    return {&a.tensor("x"), &a.tensor("out"), a.axis("dim", a.tensor("x").rank), kLog};
  }
};

struct Softmax : AnySoftmax<false> {
  static constexpr Definition kDefinition = {
      .name = "Softmax",
      .aten = "_softmax(half_to_float=False)",
      .summary = "Turns scores into probabilities along one axis.",
      .formula = "out = exp(x - max(x)) / sum(exp(x - max(x)))",
      .notes =
          "A score of -inf gives exactly 0. A row that is all -inf, or holds NaN or +inf, gives "
          "NaN throughout."};
};

struct LogSoftmax : AnySoftmax<true> {
  static constexpr Definition kDefinition = {
      .name = "LogSoftmax",
      .aten = "_log_softmax(half_to_float=False)",
      .header = "aclnn_logsoftmax.h",
      .summary = "Turns scores into log-probabilities along one axis.",
      .formula = "out = (x - max(x)) - log(sum(exp(x - max(x))))",
      .notes = "A row that is all -inf, or holds NaN or +inf, gives NaN throughout."};
};

template <bool kLog>
struct AnySoftmaxBackward {
  static constexpr auto kParams = Params(
      Input("dy", "the gradient of y").SafeIfSame(), Input("y", "the forward result").SafeIfSame(),
      Int("dim", "the axis of the forward call"), Output("dx", "the gradient of the scores"));

  static void Infer(auto& a) {
    const TensorView& y = a.tensor("y");
    a.axis("dim", y.rank);
    a.ExpectShape("dy", y.shape());
    a.Output("dx", y.shape(), Promote(a.tensor("dy").dtype, y.dtype));
  }

  static SoftmaxBackwardProblem Lower(const auto& a) {
    return {&a.tensor("dy"), &a.tensor("y"), &a.tensor("dx"), a.axis("dim", a.tensor("y").rank),
            kLog};
  }
};

struct SoftmaxBackward : AnySoftmaxBackward<false> {
  static constexpr Definition kDefinition = {.name = "SoftmaxBackward",
                                             .aten = "_softmax_backward_data(input_dtype=y.dtype)",
                                             .summary = "The gradient of Softmax.",
                                             .formula = "dx = y * (dy - sum(dy * y))"};
};

struct LogSoftmaxBackward : AnySoftmaxBackward<true> {
  static constexpr Definition kDefinition = {
      .name = "LogSoftmaxBackward",
      .aten = "_log_softmax_backward_data(input_dtype=y.dtype)",
      .header = "aclnn_logsoftmax_backward.h",
      .summary = "The gradient of LogSoftmax.",
      .formula = "dx = dy - exp(y) * sum(dy)"};
};

}  // namespace opsnn::ops
