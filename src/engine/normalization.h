// The problems of softmax, the norms and the classification losses. Their views belong to the call
// that was lowered, and a null one is absent. Each may have its own dtype and any strides.
//
// A tensor with a number for each row (a statistic, say) may have any shape: its elements are taken
// in row-major order.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

struct SoftmaxProblem {
  static constexpr std::string_view kEngine = "softmax";
  const TensorView *x, *out;
  int axis;  // 0 for rank 0.
  bool log;
};

struct SoftmaxBackwardProblem {
  static constexpr std::string_view kEngine = "softmax_backward";
  const TensorView *dy, *y, *dx;
  int axis;
  bool log;
};

// A row is made of the axes from `first_axis` on, and the weight and the bias have its shape.
struct LayerNormProblem {
  static constexpr std::string_view kEngine = "layer_norm";
  const TensorView *x, *weight, *bias, *out, *mean, *rstd;
  int first_axis;
  double eps;
};

// With an addend, `sum` gets x + addend, and that is what is normalised.
struct RmsNormProblem {
  static constexpr std::string_view kEngine = "rms_norm";
  const TensorView *x, *addend, *weight, *out, *rstd, *sum;
  int first_axis;
  double eps;
};

// Without a mean it is RmsNorm's.
struct LayerNormBackwardProblem {
  static constexpr std::string_view kEngine = "layer_norm_backward";
  const TensorView *dy, *x, *mean, *rstd, *weight, *dx, *dweight, *dbias;
  int first_axis;
};

// In these four, channels are axis 1, and the weight and the bias have a number for each.
struct BatchNormProblem {
  static constexpr std::string_view kEngine = "batch_norm";
  const TensorView *x, *weight, *bias, *running_mean, *running_variance, *out, *mean, *variance;
  bool training;
  double momentum, eps;
  bool saves_rstd = false;  // `variance` gets 1 / sqrt(variance + eps).
};

// The statistics are those that the forward pass used.
struct BatchNormBackwardProblem {
  static constexpr std::string_view kEngine = "batch_norm_backward";
  const TensorView *dy, *x, *weight, *mean, *variance, *dx, *dweight, *dbias;
  bool training;
  double eps;
  bool saved_rstd = false;  // `variance` holds 1 / sqrt(variance + eps).
};

struct GroupNormProblem {
  static constexpr std::string_view kEngine = "group_norm";
  const TensorView *x, *weight, *bias, *out, *mean, *rstd;
  int64_t groups;
  double eps;
};

struct GroupNormBackwardProblem {
  static constexpr std::string_view kEngine = "group_norm_backward";
  const TensorView *dy, *x, *mean, *rstd, *weight, *dx, *dweight, *dbias;
  int64_t groups;
};

// A class for each row of scores, and how the rows' losses are weighed and combined.
struct Labels {
  enum class Reduction { kNone, kMean, kSum };
  const TensorView *target, *weight;
  int64_t classes, ignore_index;
  Reduction reduction;
};

struct NllLossProblem {
  static constexpr std::string_view kEngine = "nll_loss";
  Labels labels;
  const TensorView *log_prob, *out, *total_weight;
};

struct NllLossBackwardProblem {
  static constexpr std::string_view kEngine = "nll_loss_backward";
  Labels labels;
  const TensorView *dy, *total_weight, *dx;
};

struct CrossEntropyProblem {
  static constexpr std::string_view kEngine = "cross_entropy";
  Labels labels;
  const TensorView *logits, *loss, *log_prob, *z_loss, *lse;
  double smoothing, z_scale;
};

struct CrossEntropyBackwardProblem {
  static constexpr std::string_view kEngine = "cross_entropy_backward";
  Labels labels;
  const TensorView *dy, *log_prob, *dz_loss, *lse, *dx;
  double smoothing, z_scale;
};

// Against a probability for each class.
struct SoftCrossEntropyProblem {
  static constexpr std::string_view kEngine = "soft_cross_entropy";
  const TensorView *logits, *labels, *loss, *grad;
};

}  // namespace opsnn
