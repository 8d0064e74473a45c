// Problems in which an element's value follows from its row-major number. Strides and threads
// therefore change nothing.
#pragma once

#include <string_view>
#include <variant>

#include "core/tensor.h"
#include "core/unaligned.h"

namespace opsnn {

// Each pair gives a stream of its own, however close the numbers are.
struct RandomStream {
  uint64_t seed;
  uint64_t offset;
};

// A stream, or the tensors of one element that hold it, so that each run of a graph may have its
// own.
struct RandomSource {
  RandomStream fixed = {};
  const TensorView* seed = nullptr;  // Each is added to its number above.
  const TensorView* offset = nullptr;

  // In phase 2.
  RandomStream Read() const {
    const auto held = [](const TensorView* tensor) {
      return tensor != nullptr ? LoadUnaligned<uint64_t>(tensor->data()) : 0;
    };
    return {fixed.seed + held(seed), fixed.offset + held(offset)};
  }
};

struct GenerateProblem {
  static constexpr std::string_view kEngine = "generate";

  template <class T>
  struct Ramp {
    T start;
    T step;
  };
  struct Uniform {
    double from;
    double to;
  };
  struct Gaussian {
    double mean;
    double deviation;
  };
  struct Exponential {
    double rate;
  };
  // Both ends are included.
  struct Integers {
    int64_t least;
    int64_t most;
  };
  // Eight to a byte, lowest first. Those past `count` are 0.
  struct Bits {
    double chance_of_zero;
    int64_t count;
  };

  const TensorView& out;
  std::variant<Ramp<int64_t>, Ramp<double>, Uniform, Gaussian, Exponential, Integers, Bits> values;
  RandomSource source = {};
};

// 0 or 1 for each element, in any dtype.
struct KeepMaskProblem {
  static constexpr std::string_view kEngine = "keep_mask";
  RandomSource source;
  const TensorView& mask;
  double chance_of_false;
  // Added to the offset, this gives a second stream, which no neighbouring call uses.
  uint64_t spare_distance = uint64_t{1} << 63;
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
