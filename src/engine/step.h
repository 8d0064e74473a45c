// The problems of the engine that steps an optimizer over weights and state held in reduced
// precision, and of the norm that it clips gradients by.
#pragma once

#include <span>
#include <string_view>

#include "engine/streams.h"

namespace opsnn {

// An 8-bit tensor has one offset for each block of this many elements, counted in row-major order.
inline constexpr int kStateBlock = 256;

inline constexpr int kMaxStates = 3;

// An optimizer's formula. The parameters of its operator start with the weights, the gradients and
// the state, and end with the options.
struct StepRule {
  static constexpr int kWeights = 0, kGradients = 1, kFirstState = 2;
  enum Option {
    kMasters,
    kCompensations,
    kBlockOffsets,
    kRounding,
    kStochasticState,
    kSeeds,
    kGradNorm,
    kMaxGradNorm,
    kSkipNonFinite,
    kSquares,  // This and the next exist only if `layerwise`.
    kPasses,
  };

  uint64_t formula_key;
  int states;
  ParamMask magnitudes;  // The state that is never negative.
  bool layerwise;        // It scales each tensor's update by a ratio of norms, in a second pass.
  bool factored;         // Only weights that are not IsFactored have elementwise state.
  int counts, scale, overflow, maximize, first_option;           // Parameter numbers.
  void (*prepare)(const double* numbers, double* coefficients);  // Null without a formula.
  // Changes the numbers that are state, other than the count. May be null.
  void (*advance)(double* numbers);

  constexpr int operator[](Option option) const { return first_option + option; }
};

inline bool IsFactored(const TensorView& weight) { return weight.rank >= 2; }

// In the order of the parameters' choices.
enum class Rounding { kNearest, kKahan, kStochastic };
enum class Passes { kBoth, kMoments, kWeights };

struct StepProblem {
  static constexpr std::string_view kEngine = "step";
  const StepRule& rule;
};

struct GradNormProblem {
  static constexpr std::string_view kEngine = "grad_norm";
  std::span<const TensorView> gradients;
  TensorView norm;
};

// Refuses lists, shapes, dtypes and options that do not fit together.
void CheckStep(const Call& call, const StepRule& rule);

// Refuses an empty list, and one too long to count the elements of.
void CheckLeadingList(const Call& call);

// How an operand lies in memory, and how a float32 result gets there.
enum class Codec : uint8_t {
  kFloat32,
  kFloat16,
  kBfloat16,
  kStochasticFloat16,
  kStochasticBfloat16,
  kMasterFloat16,
  kMasterBfloat16,
  kKahanFloat16,
  kKahanBfloat16,
  kSigned8,
  kUnsigned8,
  kFloat64,
  kUnused,
};

// Of parameter p at one list position, in a checked call.
Codec CodecOf(const Call& call, const StepRule& rule, int p, size_t position);

// The parameter that holds a weight's further bits, or -1 if its codec has none.
int CompanionOf(const StepRule& rule, Codec weight);

// What phase 2 works out for one list position before anything is written.
struct PreparedStep {
  CoefficientArray coefficients;
  uint64_t noise_key;
  double count;
};

// Returns false if the step is to be skipped. Otherwise `factor` is what unscales, clips and, under
// maximize, negates a gradient.
bool PrepareStep(const Call& call, const StepRule& rule, std::span<PreparedStep> positions,
                 double& factor);

// Advances the counts, and any other state of one number per position.
void FinishStep(const Call& call, const StepRule& rule);

}  // namespace opsnn
