#include "api/opsnn/chosen_kernel.h"

#include <algorithm>

#include "backend/sim/label.h"
#include "math/float_mode.h"

namespace opsnn {
namespace {

// The caller sized the workspace for another kernel.
class WithOwnWorkspace final : public Task {
 public:
  WithOwnWorkspace(std::shared_ptr<Task> task, Device& device)
      : task_(std::move(task)), device_(device) {}

  void Run(const Call& call, void* /*workspace*/) override {
    const uint64_t bytes = task_->WorkspaceBytes();
    task_->Run(call, bytes > 0 ? device_.Allocate(bytes, false).get() : nullptr);
  }
  double Flops(const Call& call) const override { return task_->Flops(call); }
  void Explain(const Call& call, Json& explanation) override { task_->Explain(call, explanation); }
  void Override(std::string_view field, int64_t value) override { task_->Override(field, value); }

 private:
  std::shared_ptr<Task> task_;
  Device& device_;
};

// With the others switched off, a kernel has no cause to decline in their favour.
Settings WithoutRivals(const Kernel& chosen, std::span<const Kernel* const> kernels) {
  Settings settings = CurrentSettings();
  for (const Kernel* rival : kernels) {
    const auto* const name = std::ranges::find(kSwitchNames, rival->name);
    if (rival != &chosen && name != std::end(kSwitchNames))
      settings.disabled |= uint64_t{1} << (name - kSwitchNames);
  }
  return settings;
}

}  // namespace

void ChooseKernel(Executor& executor, int64_t number) {
  const Call& call = executor.call;
  Device& device = *executor.device;
  std::vector<const Kernel*> kernels = KernelsOf(*call.op);
  std::erase_if(kernels, [](const Kernel* each) { return each->device != DeviceKind::kSim; });
  if (device.kind() != DeviceKind::kSim || kernels.empty())
    Refuse("kernel: expected a call planned for sim, given a kernel whose plan is fixed");
  if (number < 0 || number >= std::ssize(kernels))
    Refuse("kernel: expected a whole number from 0 to ", kernels.size() - 1, ", given ", number);

  const Kernel& kernel = *kernels[number];
  if (kernel.why_not_call != nullptr) {
    const std::string reason = kernel.why_not_call(call, WithoutRivals(kernel, kernels));
    if (!reason.empty()) Refuse("kernel: ", kernel.name, " declines this call: ", reason);
  }
  const FloatMode mode(Subnormals::kKeep);
  std::shared_ptr<Task> task = kernel.plan(call, CurrentSettings(), device);
  if (auto* labelled = dynamic_cast<sim::Labelled*>(task.get()))
    labelled->label.kernel = kernel.name;
  if (task->WorkspaceBytes() > executor.task->WorkspaceBytes())
    task = std::make_shared<WithOwnWorkspace>(std::move(task), device);
  executor.task = std::move(task);
  executor.selection = {.kernel = &kernel};
}

}  // namespace opsnn
