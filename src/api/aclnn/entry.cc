#include "api/aclnn/entry.h"

#include "api/aclnn/executor.h"
#include "api/opsnn/by_name.h"

namespace opsnn {

aclnnStatus Entry::Plan(std::span<const opsnnArgument> arguments, uint64_t* workspace_size,
                        aclOpExecutor** executor) noexcept {
  if (const Operator* op = op_) return PlanCall(*op, arguments, workspace_size, executor);
  if (executor != nullptr) *executor = nullptr;
  const auto plan = [&](const Operator& op, auto given) {
    op_ = &op;
    return PlanCall(op, given, workspace_size, executor);
  };
  return WithOperator(name_, name_, arguments.data(), arguments.size(), plan);
}

aclnnStatus Entry::Run(void* workspace, uint64_t workspace_size, aclOpExecutor* executor,
                       aclrtStream stream) const noexcept {
  const Operator* op = op_;
  const aclnnStatus found =
      op != nullptr ? ACLNN_SUCCESS : Guard(name_, [&] { op = &FindOperator(name_); });
  return op != nullptr ? RunCall(*op, workspace, workspace_size, executor, stream) : found;
}

}  // namespace opsnn
