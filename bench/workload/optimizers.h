// How to call each optimizer, on what values, and what it should compute.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "limits/limits.h"
#include "workload/client.h"

namespace opsnn::bench {

class Workload;

enum class Role { kWeight, kGradient, kState, kConstant, kResult };

// An operand with one value per element, drawn at first from [low, high].
struct Stream {
  Role role;
  double low, high;

  limits::Access access() const;
};

struct Optimizer {
  const char* name;
  std::vector<aclDataType> dtypes;
  std::vector<Stream> streams;
  std::vector<double> scalars;  // exact in every dtype

  // Submits one step over all of the workload's tensors.
  void (*launch)(const Workload& workload);

  // One step of one element in float64, in place on its value in each stream.
  void (*reference)(std::span<double> values, int64_t steps_done);
};

const Optimizer& FusedAdam();
const Optimizer& AdamApplyOneWithDecay();
const Optimizer& AdamApplyOneWithDecayOutOfPlace();
const Optimizer& ApplyCenteredRMSProp();
const Optimizer& ApplyAdadelta();

// The four operators, each updating in place.
std::vector<const Optimizer*> InPlaceOptimizers();

}  // namespace opsnn::bench
