// CopyIn, Compute and CopyOut for a streaming formula, over one core's share of a call.
#pragma once

#include <vector>

#include "backend/sim/core.h"
#include "core/settings.h"
#include "tiling/core_plans.h"

namespace opsnn::sim {

// What a stream's queues must hold, since list positions may differ.
DType WidestDType(const Call& call, const Stream& stream);

class StreamPipeline {
 public:
  StreamPipeline(const Call& call, const Settings& settings);

  int NarrowestElement() const { return narrowest_; }

  // A share counts the elements of all list positions as one sequence.
  void Run(Core& core, const CoreShare& share, int64_t depth,
           std::span<const CoefficientArray> coefficients) const;

 private:
  class Pass;

  const Settings& settings_;
  Streams streams_;
  std::vector<DType> widest_;    // By stream.
  std::vector<int64_t> starts_;  // By position.
  int narrowest_ = sizeof(double);
  int flops_;
};

}  // namespace opsnn::sim
