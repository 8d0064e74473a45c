// Estimates in closed form the cycles that sim would count for a contraction's plan.
#pragma once

#include "tiling/contraction_plan.h"

namespace opsnn {

class ContractionModel {
 public:
  // Added to the time of a plan that does not fit, times how far it is from fitting.
  static constexpr double kNoFit = 1e30;

  ContractionModel(const Contraction& problem, const HardwareProfile& profile,
                   ContractionChoices choices);

  const Granules& granules() const { return granules_; }
  LoopSizes ShareOf(const LoopSizes& cores) const;

  // For ranking splits over cores, as if the buffers had no limit.
  double RoughCycles(const LoopSizes& cores) const;

  // Of the plan's cores and tile, with the buffers, order and merge that suit them, which it sets.
  double Cycles(ContractionPlan& plan) const;

 private:
  struct Copy {
    double cycles;
    bool is_scattered;
    bool draws_warning;
  };
  struct Finishing {
    double loads, stores, vector;  // Cycles for each sum.
    double stage;                  // Of the stage that starts or merges shared sums.
    bool draws_warning;
  };

  Copy CopyOf(const Contraction::Operand& operand, const LoopSizes& tile, bool repeats) const;
  bool HasScatteredTails(const LoopSizes& share, const LoopSizes& tile) const;
  double ComputeCycles(const LoopSizes& share, const LoopSizes& tile) const;
  Finishing FinishingOf(const LoopSizes& share, const LoopSizes& tile, int64_t depth_cores) const;

  const Contraction& problem_;
  const HardwareProfile& profile_;
  ContractionChoices choices_;
  Granules granules_;
};

}  // namespace opsnn
