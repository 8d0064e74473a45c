// A planned call on the simulator. A subclass brings the launch and the kernel.
#pragma once

#include "backend/device.h"
#include "backend/sim/simulate.h"

namespace opsnn::sim {

class SimulatedTask : public Task {
 public:
  // Rehearses first, so that a faulty kernel writes nothing.
  void Run(const Call& call, void* workspace) final;
  void Explain(const Call& call, Json& explanation) final;
  void Override(std::string_view field, int64_t value) final;

 protected:
  SimulatedTask(const Settings& settings, const HardwareProfile& profile, WalkOrder order)
      : settings_(settings), profile_(profile), order_(order) {}

  // By default, the streams of a formula and a single stage.
  virtual GlobalTensors TensorsOf(const Call& call, void* /*workspace*/) const {
    return StreamsOf(call, order_);
  }
  virtual std::span<const std::string_view> Stages() const { return {}; }

  // `coefficients` is empty in a run without data, and for an operator without a formula.
  virtual void RunCore(Core& core, std::span<const CoefficientArray> coefficients) const = 0;

  const Settings& settings_;
  const HardwareProfile& profile_;
  Launch launch_;  // Of no cores, if there are no elements.

 private:
  Program ProgramFor(const Call& call, void* workspace,
                     std::span<const CoefficientArray> coefficients) const;

  WalkOrder order_;
  std::optional<Report> rehearsal_;
};

}  // namespace opsnn::sim
