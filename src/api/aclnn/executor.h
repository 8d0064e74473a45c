// The two phases that every operator's entry points forward to.
#pragma once

#include <memory>
#include <span>

#include "opsnn/opsnn.h"
#include "registry/kernels.h"

struct aclOpExecutor {
  opsnn::Call call;
  std::shared_ptr<opsnn::Task> task;
  opsnn::Selection selection;
  opsnn::Device* device;  // The one that `task` was planned for.
  bool addresses_checked = false;
  bool repeatable = false;
  bool overridden = false;  // Its plan is the user's, and must not be made anew.
};

namespace opsnn {

// Checks, selects and plans. The arguments must be of the parameters' kinds.
aclnnStatus PlanCall(const Operator& op, std::span<const opsnnArgument> arguments,
                     uint64_t* workspace_size, aclOpExecutor** executor) noexcept;

// Submits the work, and frees the executor unless it is repeatable.
aclnnStatus RunCall(const Operator& op, void* workspace, uint64_t workspace_size,
                    aclOpExecutor* executor, aclrtStream stream) noexcept;

}  // namespace opsnn
