// Problems in which an element's value follows from its row-major number. Strides and threads
// therefore change nothing.
#pragma once

#include <string_view>
#include <variant>

#include "core/tensor.h"

namespace opsnn {

// Each pair gives a stream of its own, however close the numbers are.
struct RandomStream {
  uint64_t seed;
  uint64_t offset;
};

struct GenerateProblem {
  static constexpr std::string_view kEngine = "generate";

  template <class T>
  struct Ramp {
    T start;
    T step;
  };
  struct Uniform {
    RandomStream stream;
    double from;
    double to;
  };
  struct Gaussian {
    RandomStream stream;
    double mean;
    double deviation;
  };
  // Eight to a byte, lowest first. Those past `count` are 0.
  struct Bits {
    RandomStream stream;
    double chance_of_zero;
    int64_t count;
  };

  const TensorView& out;
  std::variant<Ramp<int64_t>, Ramp<double>, Uniform, Gaussian, Bits> values;
};

// A boolean for each element, from a seed that is read when the task runs.
struct KeepMaskProblem {
  static constexpr std::string_view kEngine = "keep_mask";
  const TensorView& seed;
  const TensorView& mask;
  double chance_of_false;
};

// out = x * (scale or 0), by the element's bit in the mask.
struct DropoutProblem {
  static constexpr std::string_view kEngine = "dropout";
  const TensorView& x;
  const TensorView& mask;
  const TensorView& out;
  double scale;
};

}  // namespace opsnn
