#include "registry/composition.h"

#include "engine/composition.h"
#include "engine/lowering.h"
#include "engine/separated_call.h"
#include "registry/kernels.h"

namespace opsnn {
namespace {

class CompositionTask final : public Task {
 public:
  CompositionTask(const Call& call, const Settings& settings, Device& device) {
    const auto composition = Lower<Composition>(call);
    for (const Call& step : composition.steps()) {
      const Kernel& kernel = *SelectKernel(step, device.kind(), settings).kernel;
      tasks_.push_back(kernel.plan(step, settings, device));
      workspace_bytes_ = std::max(workspace_bytes_, tasks_.back()->WorkspaceBytes());
    }
  }

  uint64_t WorkspaceBytes() const override { return workspace_bytes_; }

  void Run(const Call& call, void* workspace) override {
    const SeparatedCall separated(call);
    const auto composition = Lower<Composition>(separated.get());
    auto task = tasks_.begin();
    for (const Call& step : composition.steps()) (*task++)->Run(step, workspace);
  }

  double Flops(const Call& call) const override {
    const auto composition = Lower<Composition>(call);
    double flops = 0;
    auto task = tasks_.begin();
    for (const Call& step : composition.steps()) flops += FlopsOf(step, **task++);
    return flops;
  }

  // The last step is the main one.
  void Explain(const Call& call, Json& explanation) override {
    const auto composition = Lower<Composition>(call);
    explanation.Add(
        "steps", Json::Array(composition.steps(), [](const Call& step) { return step.op->name; }));
    tasks_.back()->Explain(composition.steps().back(), explanation);
  }

 private:
  std::vector<std::shared_ptr<Task>> tasks_;
  uint64_t workspace_bytes_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanComposition(const Call& call, const Settings& settings, Device& device) {
  return std::make_shared<CompositionTask>(call, settings, device);
}

}  // namespace opsnn
