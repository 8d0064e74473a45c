// A planned call on the simulator. A subclass brings the launch and the kernel.
#pragma once

#include "backend/device.h"
#include "backend/sim/label.h"
#include "backend/sim/simulate.h"

namespace opsnn::sim {

class SimulatedTask : public Task, public Labelled {
 public:
  uint64_t WorkspaceBytes() const final { return workspace_bytes_; }
  // Rehearses first, so that a faulty kernel writes nothing.
  void Run(const Call& call, void* workspace) final;
  void Explain(const Call& call, Json& explanation) final;
  void Override(std::string_view field, int64_t value) final;

  // Once it is constructed.
  void ReserveWorkspace(const Call& call);

 protected:
  SimulatedTask(const Settings& settings, Device& device);

  // For the present launch, which a user may have changed. The call may lack data, and it outlives
  // the result. The task gives the workspace tensors their memory.
  virtual BoundKernel Bind(const Call& call) const = 0;

  // The run with data. By default, an input that is exactly an output is copied aside. An override
  // may refuse the data, and then calls Perform.
  virtual void RunWithData(const Call& call, void* workspace);
  void Perform(const Call& call, BoundKernel kernel, void* workspace) const;

  // The blockDim that goes with a changed plan, unless the user has set that too.
  virtual int64_t CoresOfPlan() const { return launch_.block_dim; }

  // Of a queue whose filling should overlap its use.
  int64_t BufferCount() const { return settings_.enabled(Switch::kDoubleBuffer) ? 2 : 1; }

  const Settings& settings_;
  const HardwareProfile& profile_;
  Launch launch_;  // Of no cores, if there are no elements.

 private:
  Program ProgramOf(const Call& call, BoundKernel kernel) const;

  int64_t workspace_bytes_ = 0;
  bool has_own_block_dim_ = false;
  std::optional<Report> rehearsal_;
};

// The `plan` of a row of the registry.
template <class SomeTask, auto... kArguments>
std::shared_ptr<Task> Plan(const Call& call, const Settings& settings, Device& device) {
  auto task = std::make_shared<SomeTask>(call, settings, device, kArguments...);
  task->ReserveWorkspace(call);
  return task;
}

// For the streams of a formula, in one stage.
class FormulaTask : public SimulatedTask {
 protected:
  FormulaTask(const Settings& settings, Device& device, WalkOrder order)
      : SimulatedTask(settings, device), order_(order) {}

  // `coefficients` is empty in a run without data.
  virtual void RunCore(Core& core, std::span<const CoefficientArray> coefficients) const = 0;

 private:
  BoundKernel Bind(const Call& call) const final { return BindWith(call, {}); }
  BoundKernel BindWith(const Call& call, std::span<const CoefficientArray> coefficients) const;
  void RunWithData(const Call& call, void* workspace) final;

  WalkOrder order_;
};

}  // namespace opsnn::sim
