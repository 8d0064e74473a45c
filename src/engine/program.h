// A pointwise program: several formulas that are applied to each element in one pass. It is plain
// data, and names no tensor and no device.
#pragma once

#include <algorithm>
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
    // Changes it as a store to that dtype, and a load from there, would. For a 16-bit float that
    // only loses precision. For kBool and the integers it is part of the call's meaning.
    DType rounded_to = kFloat32;
    bool operator==(const Result&) const = default;
  };

  struct Step {
    const Operator* op;  // Its formula_key finds the code, unless it is a copy.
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

// Whether a formula has promotion, takes single tensors and holds no number in one.
constexpr bool HasSteps(const Definition& formula, std::span<const Param> params) {
  return formula.promotion != Promotion::kNone &&
         std::ranges::none_of(params, [](const Param& param) {
           return param.kind == Param::Kind::kTensorList ||
                  param.is_tensor() != param.is_streamed();
         });
}

// The result of such a step is its one operand, and only `rounded_to` changes it.
constexpr bool IsCopy(const Operator& op) { return op.trait == Trait::kCopy; }

// For each element.
int FlopsOf(const PointwiseProgram& program);

// Whether a checked call can be a step: one of those formulas that computes in fp32, or a copy that
// gives the same by way of fp32. Neither can refuse its data.
bool CanBeStep(const Call& call);

// The step of such a call, with no operands or results yet.
PointwiseProgram::Step StepOf(const Call& call);

}  // namespace opsnn
