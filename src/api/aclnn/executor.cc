#include "api/aclnn/executor.h"

#include <tuple>
#include <utility>

#include "api/acl/runtime.h"
#include "api/aclnn/bind.h"
#include "api/aclnn/overlaps.h"
#include "api/aclnn/spoilt_outputs.h"
#include "api/guard.h"
#include "api/slots.h"
#include "core/trace.h"
#include "engine/addresses.h"
#include "engine/checks.h"
#include "math/float_mode.h"
#include "registry/planning.h"

namespace opsnn {
namespace {

void PlanFor(Executor& executor, Device& device) {
  if (executor.overridden) {
    Refuse("stream: expected one of the device whose plan was overridden, given another device's");
  }
  PlannedCall planned = PlanKernel(executor.call, CurrentSettings(), device);
  executor.task = std::move(planned.task);
  executor.selection = std::move(planned.selection);
  executor.device = &device;
}

[[noreturn]] void RefuseExecutor(const aclOpExecutor* handle) {
  Required(handle, "executor");
  Refuse(
      "executor: expected one from phase 1, given one that is unknown, destroyed, or has run "
      "without being repeatable");
}

// A thread keeps its last executor for its next call, which saves the allocator's slow path. This
// has no destructor, so that it still serves the client's own static and thread-local destructors.
thread_local struct {
  Executor* executor;
  bool freed_at_exit;
} spare;

struct Recycle {
  void operator()(Executor* executor) const {
    constexpr size_t kMostKeptTensors = 16;
    if (spare.executor != nullptr || !spare.freed_at_exit) return delete executor;
    spare.executor = executor;
    std::vector<TensorView> tensors = std::move(executor->call.tensors);
    tensors.clear();
    std::destroy_at(executor);
    new (executor) Executor;
    if (tensors.capacity() <= kMostKeptTensors) executor->call.tensors = std::move(tensors);
  }
};
using OwnedExecutor = std::unique_ptr<Executor, Recycle>;

OwnedExecutor NewExecutor() {
  if (spare.executor != nullptr) return OwnedExecutor(std::exchange(spare.executor, nullptr));
  struct AtExit {
    AtExit() { spare.freed_at_exit = true; }
    ~AtExit() { delete std::exchange(spare, {}).executor; }
  };
  thread_local const AtExit at_exit;
  return OwnedExecutor(new Executor);
}

// Null unless the handle is live and of this kind. The handle is stale from then on.
OwnedExecutor Take(const aclOpExecutor* handle, slots::Kind kind) {
  return OwnedExecutor(static_cast<Executor*>(slots::Remove(handle, kind)));
}

}  // namespace

Executor* FindExecutor(const aclOpExecutor* handle) {
  void* const found = slots::Find(handle, slots::kExecutor);
  return static_cast<Executor*>(found != nullptr ? found
                                                 : slots::Find(handle, slots::kRepeatableExecutor));
}

Executor& ExecutorOf(const aclOpExecutor* handle) {
  Executor* const found = FindExecutor(handle);
  if (found == nullptr) RefuseExecutor(handle);
  return *found;
}

aclnnStatus PlanCall(const Operator& op, std::span<const opsnnArgument> arguments,
                     uint64_t* workspace_size, aclOpExecutor** executor) noexcept {
  return Guard(op.name, [&] {
    Required(workspace_size, "workspaceSize");
    *Required(executor, "executor") = nullptr;
    const FloatMode mode(Subnormals::kKeep);
    const TraceScope scope(CurrentSettings().trace, op.name, "phase 1");
    OwnedExecutor planned = NewExecutor();
    Bind(planned->call, op, arguments);
    FillRepeatsOnce(planned->call);
    CheckArguments(planned->call);
    planned->sized.Bind(planned->call, arguments);
    planned->bounds.Prepare(planned->call);
    planned->addresses_checked =
        CheckAddresses(planned->call, MissingData::kAllow, &planned->read_first);
    // The stream is not known yet. Phase 2 plans again if it belongs to another device.
    PlanFor(*planned, CurrentDevice());
    *workspace_size = planned->task->WorkspaceBytes();
    *executor = static_cast<aclOpExecutor*>(slots::Add(planned.get(), slots::kExecutor));
    std::ignore = planned.release();
  });
}

aclnnStatus RunCall(const Operator& op, void* workspace, uint64_t workspace_size,
                    aclOpExecutor* handle, aclrtStream stream) noexcept {
  return Guard(op.name, [&] {
    auto* executor = static_cast<Executor*>(slots::Find(handle, slots::kRepeatableExecutor));
    const OwnedExecutor spent = executor == nullptr ? Take(handle, slots::kExecutor) : nullptr;
    if (spent != nullptr) executor = spent.get();
    if (executor == nullptr) RefuseExecutor(handle);
    const Call& call = executor->call;
    if (call.op != &op && call.op->name != op.name) {  // An extension has its operator's name.
      Refuse("executor: expected one planned for ", op.name, ", given one for ", call.op->name);
    }
    const TraceScope scope(CurrentSettings().trace, op.name, "phase 2");
    const std::shared_ptr<StreamState> target = FindStream(stream);
    if (target->capturing() && !executor->sized.empty()) executor->sized.RefuseCapture(call);
    if (&target->device != executor->device) PlanFor(*executor, target->device);

    const uint64_t needed = executor->task->WorkspaceBytes();
    if (needed > 0) Required(workspace, "workspace");
    if (workspace_size < needed) {
      Refuse("workspaceSize: expected at least ", needed, ", given ", workspace_size);
    }
    const DeviceKind device = executor->selection.kernel->device;
    const ParamMask discarded = executor->bounds.Check(call, device);
    if (!executor->addresses_checked) {
      executor->read_first = 0;
      executor->addresses_checked =
          CheckAddresses(call, MissingData::kRefuse, &executor->read_first);
    }
    // The copies of such inputs would be gone by the time of a replay.
    if (executor->read_first != 0 && target->capturing())
      CheckAddresses(call, MissingData::kRefuse);
    if (needed > 0) {
      CheckBounds("workspace", workspace, needed, device);
      CheckWorkspaceIsApart(call, call.used & ~discarded, workspace, needed);
    }
    const auto launch = [&](const std::shared_ptr<Task>& task) {
      if (executor->read_first == 0) return target->queue->Launch(task, call, workspace);
      LaunchOnCopies(target->device, *target->queue, task, call, executor->read_first, workspace);
    };
    if (discarded != 0) return launch(Discarding(discarded, executor->task));
    launch(executor->task);
    if (executor->sized.empty()) return;
    target->queue->Synchronize();  // The sizes are known once the call has run.
    executor->sized.Describe(call, *executor->task);
  });
}

}  // namespace opsnn

using namespace opsnn;

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return Guard(__func__, [&] {
    ExecutorOf(executor);
    slots::ChangeKind(executor, slots::kExecutor, slots::kRepeatableExecutor);
  });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  if (executor == nullptr) return ACLNN_SUCCESS;
  return Guard(__func__, [&] {
    if (!Take(executor, slots::kExecutor) && !Take(executor, slots::kRepeatableExecutor)) {
      RefuseExecutor(executor);
    }
  });
}
