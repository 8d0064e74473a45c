#include "api/aclnn/executor.h"

#include "api/acl/runtime.h"
#include "api/aclnn/bind.h"
#include "api/guard.h"
#include "core/trace.h"
#include "engine/addresses.h"
#include "engine/checks.h"
#include "math/float_mode.h"
#include "registry/kernels.h"

namespace opsnn {
namespace {

void PlanFor(aclOpExecutor& executor, Device& device) {
  if (executor.overridden) {
    Refuse("stream: expected one of the device whose plan was overridden, given another device's");
  }
  const Settings& settings = CurrentSettings();
  Selection selection = SelectKernel(executor.call, device.kind(), settings);
  executor.task = selection.kernel->plan(executor.call, settings, device);
  executor.selection = std::move(selection);
  executor.device = &device;
}

}  // namespace

aclnnStatus PlanCall(const Operator& op, std::span<const opsnnArgument> arguments,
                     uint64_t* workspace_size, aclOpExecutor** executor) noexcept {
  return Guard(op.name, [&] {
    Required(workspace_size, "workspaceSize");
    *Required(executor, "executor") = nullptr;
    const FloatMode mode(Subnormals::kKeep);
    const TraceScope scope(CurrentSettings().trace, op.name, "phase 1");
    auto planned = std::make_unique_for_overwrite<aclOpExecutor>();
    Bind(planned->call, op, arguments);
    CheckArguments(planned->call);
    planned->addresses_checked = CheckAddresses(planned->call, MissingData::kAllow);
    // The stream is not known yet. Phase 2 plans again if it belongs to another device.
    PlanFor(*planned, CurrentDevice());
    *workspace_size = planned->task->WorkspaceBytes();
    *executor = planned.release();
  });
}

aclnnStatus RunCall(const Operator& op, void* workspace, uint64_t workspace_size,
                    aclOpExecutor* executor, aclrtStream stream) noexcept {
  return Guard(op.name, [&] {
    const Call& call = Required(executor, "executor")->call;
    const std::unique_ptr<aclOpExecutor> spent(executor->repeatable ? nullptr : executor);
    if (call.op != &op) {
      Refuse("executor: expected one planned for ", op.name, ", given one for ", call.op->name);
    }
    const TraceScope scope(CurrentSettings().trace, op.name, "phase 2");
    const std::shared_ptr<StreamState> target = FindStream(stream);
    if (&target->device != executor->device) PlanFor(*executor, target->device);

    const uint64_t needed = executor->task->WorkspaceBytes();
    if (needed > 0) Required(workspace, "workspace");
    if (workspace_size < needed) {
      Refuse("workspaceSize: expected at least ", needed, ", given ", workspace_size);
    }
    if (!executor->addresses_checked) {
      executor->addresses_checked = CheckAddresses(call, MissingData::kRefuse);
    }
    target->queue->Launch(executor->task, call, workspace);
  });
}

}  // namespace opsnn

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return opsnn::Guard(__func__, [&] { opsnn::Required(executor, "executor")->repeatable = true; });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  delete executor;
  return ACLNN_SUCCESS;
}
