// The problem of the reduction engine. Each output element is
//
//   finish(combine, over the reduced axes, of map(inputs))
//
// where a reducer (ops/reductions/reducers.h) gives the map and the combine.
#pragma once

#include <optional>
#include <vector>

#include "core/shape.h"
#include "engine/axes.h"

namespace opsnn {

struct Call;
struct PointwiseProgram;

inline constexpr int kMaxReducedInputs = 4;
inline constexpr uint32_t kAllAxes = ~0U;

// A NaN wins over any number in kMax.
enum class Combine { kSum, kMax, kProduct };

// (total * factor)^(1 / root), with the total first divided by the number of terms for a mean.
// Only a norm has a root, and it has neither of the others. Integers know one factor, -1, which
// complements their bits and so reverses their order.
struct Finish {
  double factor = 1;
  double root = 1;
  bool mean = false;
};

// The views are those of the call.
struct Reduction {
  static constexpr std::string_view kEngine = "reduce";

  int reducer;                      // Its place in ops::Reducers.
  std::span<const TensorView> x;    // Each is reduced by itself, into the `out` of its position.
  std::span<const TensorView> out;  // The kept axes in order, among any axes of size 1.
  uint32_t axes = kAllAxes;         // A bit for each axis of the broadcast shape.
  std::optional<DType> dtype;       // Inputs are converted to this first; by default, promoted.
  Finish finish;
  double parameter = 0;                                  // Of the map.
  const TensorView* others[kMaxReducedInputs - 1] = {};  // The map's further inputs. Null means 1.
  const TensorView* indices = nullptr;  // Of the first maximum on the one axis; `out` may be empty.

  // Of a fused call: the prologue computes one input, whose view has no data, from its operands.
  const PointwiseProgram* prologue = nullptr;
  int computed = -1;
  std::span<const TensorView> operands;

  const TensorView* input(int k, size_t position) const {
    return k == 0 ? &x[position] : others[k - 1];
  }
  DType DTypeAt(size_t position) const;
  Shape ShapeAt(size_t position) const;
};

// The call's problem, with its prologue if it has one.
Reduction LowerReduction(const Call& call);

// One position of a reduction as two walks, each in the order of the largest input's memory and
// with as few axes as possible. Outputs are numbered along one, and their terms along the other.
struct ReductionWalk {
  // The operands of `kept` that follow the inputs.
  static constexpr int kOut = kMaxReducedInputs, kIndices = kOut + 1;

  ReductionWalk(const Reduction& problem, size_t position);

  Axes<kMaxReducedInputs + 2> kept;
  Axes<kMaxReducedInputs> reduced;

  // Whether vectors should hold neighbouring outputs, rather than neighbouring terms of one.
  bool by_columns;
};

// The axes of the broadcast shape that make up one of those walks, the fastest first.
std::vector<int> AxesOfWalk(const Reduction& problem, bool reduced);

}  // namespace opsnn
