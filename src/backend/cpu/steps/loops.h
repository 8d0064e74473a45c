// The boundary between the step engine's portable code and its loops in isa/.
#pragma once

#include "backend/cpu/loops.h"
#include "engine/step.h"

namespace opsnn::cpu {

// The weights, the gradients and the state, by parameter number.
inline constexpr int kStepOperands = StepRule::kFirstState + kMaxStates;
using StepCodecs = std::array<Codec, kStepOperands>;

// Contiguous memory. `side` has a weight's master or compensation, or 8-bit state's block offsets.
struct StepOperand {
  std::byte* data;
  std::byte* side;
};

// The random bits of an element depend on these and on nothing else.
struct NoiseSource {
  uint64_t key;
  int64_t first;  // The number of the first element in its tensor.
};

struct StepArguments {
  StepOperand operands[kStepOperands];
  int64_t count;  // The loop takes whole blocks. Elements past the count only stay out of sums.
  NoiseSource noise;
  const double* coefficients;
  double factor;  // Of the gradient; in the pass over the weights, of the update.
  ParamMask on;
  bool prefetch;
  double* squares;  // The pass over the moments adds those of the weights and of the update.
};

using StepLoop = void (*)(const StepArguments&);

constexpr bool PassReads(Passes pass, int operand) {
  return pass != Passes::kWeights || operand != StepRule::kGradients;
}

constexpr bool PassWrites(Passes pass, int operand) {
  if (operand == StepRule::kWeights) return pass != Passes::kMoments;
  return operand != StepRule::kGradients && pass != Passes::kWeights;
}

// One stream of reads gets little more than half of what a core can draw from memory.
inline constexpr int kNormStreams = 4;

struct StepLoops {
  // Null if there is none. Each rule has one for float32 and for float64 throughout.
  StepLoop (*find)(uint64_t formula_key, Passes pass, const Codec* codecs);

  // One block, between memory and float32.
  void (*decode)(Codec codec, StepOperand from, float* to, bool prefetch);
  void (*encode)(Codec codec, const float* from, StepOperand to, NoiseSource noise);

  // Of a multiple of kLoopStep elements of float32 or float64, summed in float64.
  double (*sum_of_squares)(DType dtype, std::byte* data, int64_t count, bool prefetch);
  // The same, to the bit, of kNormStreams runs of float32 that start `pitch` bytes apart.
  std::array<double, kNormStreams> (*sums_of_squares)(std::byte* data, int64_t pitch,
                                                      int64_t count);
};
OPSNN_PER_ISA(StepLoops, kStepLoops, StepLoopsFor)

}  // namespace opsnn::cpu
