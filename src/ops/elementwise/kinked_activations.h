// Activations and gradients that are made of straight pieces, beside those of activations.h.
#pragma once

#include "ops/elementwise/activations.h"

namespace opsnn::ops::elementwise {

// x <= bound, which NaN is not.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline auto IsWithinBound(V x, V bound) {
  return AtLeast(x, bound) == bound;
}

struct Threshold {
  static constexpr auto kParams = Params(kX, kThreshold, kStored, kOut);
  static constexpr Definition kDefinition =
      Pointwise({.name = "Threshold",
                 .aten = "threshold",
                 .formula = "out = x <= threshold ? value : x",
                 .notes = "For integers, the threshold must be a whole number.",
                 .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = Select(IsWithinBound(x, c["threshold"]), c["value"], x);
  }
};

inline constexpr Param kShrinkWidth =
    Number("width", "how far from 0 values vanish").Rounded().Default(0.5);
inline constexpr std::string_view kShrinkNotes =
    "As in PyTorch, the width is rounded to the tensors' dtype.";

struct Hardshrink {
  static constexpr auto kParams = Params(kX, kShrinkWidth, kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "Hardshrink",
                                                       .aten = "hardshrink",
                                                       .formula = "out = |x| <= width ? 0 : x",
                                                       .notes = kShrinkNotes});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = Select(IsWithinBound(Abs(x), c["width"]), V(0), x);
  }
};

struct HardshrinkBackward {
  static constexpr auto kParams = Params(kDy, kX, kShrinkWidth, kDx);
  static constexpr Definition kDefinition = Pointwise({.name = "HardshrinkBackward",
                                                       .aten = "hardshrink_backward",
                                                       .summary = "The gradient of Hardshrink.",
                                                       .formula = "dx = |x| <= width ? 0 : dy",
                                                       .notes = kShrinkNotes});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V& dx) {
    dx = Select(IsWithinBound(Abs(x), c["width"]), V(0), dy);
  }
};

struct SoftshrinkBackward : Form<HardshrinkBackward> {
  using Restated = HardshrinkBackward;
  static constexpr Definition kDefinition = Named({.name = "SoftshrinkBackward",
                                                   .aten = "softshrink_backward",
                                                   .summary = "The gradient of Softshrink."});
};

struct HardswishBackward {
  static constexpr auto kParams = kBackward;
  static constexpr Definition kDefinition = Pointwise(
      {.name = "HardswishBackward",
       .summary = "The gradient of Hardswish, with the corners of PyTorch 2.7.",
       .formula = "dx = x < -3 ? 0 : x > 3 ? dy : dy * (x / 3 + 1 / 2)",
       .notes = "It differs from HardswishBackwardV2 at -3 and 3 alone, where clients for "
                "a later PyTorch mend its results."});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V x, V& dx) {
    dx = Select(x < V(-3), V(0), Select(V(3) < x, dy, dy * ((x + V(1.5)) * V(1.0 / 3))));
  }
};

using KinkedActivations =
    OperatorList<Threshold, Hardshrink, HardshrinkBackward, SoftshrinkBackward, HardswishBackward>;

}  // namespace opsnn::ops::elementwise
