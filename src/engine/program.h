// A pointwise program: several formulas that are applied to each element in one pass. It is plain
// data, and names no tensor and no device.
#pragma once

#include <array>
#include <vector>

#include "engine/streams.h"

namespace opsnn {

// Bounds the live values of a program, and so the scratch memory of whatever runs it.
inline constexpr int kMaxProgramSteps = 32;
inline constexpr int kMaxProgramTensors = 16;  // Inputs and outputs together.

// Values are fp32, and each is written once. Inputs are numbered first, then the steps' results.
struct PointwiseProgram {
  static constexpr int kNoValue = -1;

  struct Result {
    int value = kNoValue;
    // kFloat16 or kBfloat16 rounds it as a store to that dtype would. kBool makes it 0 or 1.
    DType rounded_to = kFloat32;
    bool operator==(const Result&) const = default;
  };

  struct Step {
    const Operator* op;  // Its formula_key finds the code.
    ParamMask on;
    CoefficientArray coefficients;
    // By the formula's slots. A slot that is updated in place has both.
    std::array<int, kMaxStreams> operands;
    std::array<Result, kMaxStreams> results;
  };

  int input_count = 0;
  int value_count = 0;
  std::vector<Step> steps;
  // The value that each output receives. It may be an input, and may go to several outputs.
  std::vector<int> outputs;
};

// Whether a checked call can be a step: a built-in formula with promotion, over single tensors,
// that computes in fp32, holds no number in a tensor and cannot refuse its data.
bool CanBeStep(const Call& call);

// The step of such a call, with no operands or results yet.
PointwiseProgram::Step StepOf(const Call& call);

}  // namespace opsnn
