// The two phases that every operator's entry points forward to.
#pragma once

#include <memory>
#include <span>

#include "api/acl/bounds.h"
#include "api/aclnn/sized_outputs.h"
#include "opsnn/opsnn.h"
#include "registry/kernels.h"

namespace opsnn {

// What an aclOpExecutor handle stands for.
struct Executor {
  Call call;
  std::shared_ptr<Task> task;
  Selection selection;
  Device* device;  // The one that `task` was planned for.
  TensorBounds bounds;
  SizedOutputs sized;
  ParamMask read_first = 0;  // Inputs that overlap an output, as of the last check of addresses.
  bool addresses_checked = false;
  bool overridden = false;  // Its plan is the user's, and must not be made anew.
};

// Null if the handle is not live.
Executor* FindExecutor(const aclOpExecutor* handle);

// Refuses one that is not.
Executor& ExecutorOf(const aclOpExecutor* handle);

// Checks, selects and plans. The arguments must be of the parameters' kinds.
aclnnStatus PlanCall(const Operator& op, std::span<const opsnnArgument> arguments,
                     uint64_t* workspace_size, aclOpExecutor** executor) noexcept;

// Submits the work, and frees the executor unless it is repeatable.
aclnnStatus RunCall(const Operator& op, void* workspace, uint64_t workspace_size,
                    aclOpExecutor* handle, aclrtStream stream) noexcept;

}  // namespace opsnn
