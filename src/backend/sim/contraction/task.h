// Plans and runs the calls that are contractions.
#pragma once

#include "backend/sim/contraction/pass.h"
#include "backend/sim/task.h"
#include "tiling/contraction_plan.h"

namespace opsnn::sim {

class ContractionTask : public SimulatedTask {
 public:
  ContractionTask(const Call& call, const Settings& settings, Device& device,
                  ContractionPasses* passes);

  double Flops(const Call& call) const override;

 protected:
  BoundKernel Bind(const Call& call) const override;

 private:
  int64_t CoresOfPlan() const override;
  std::vector<ContractionPlan> PlansIn(std::span<const int64_t> values) const;

  ContractionPasses* passes_;
  std::vector<Contraction> problems_;
};

}  // namespace opsnn::sim
