#include "api/aclnn/entry.h"

#include <algorithm>

#include "api/acl/chip.h"
#include "api/aclnn/aten_forms.h"
#include "api/aclnn/executor.h"
#include "api/opsnn/by_name.h"

namespace opsnn {
namespace {

// torch_npu numbers the two forms of Gelu in GeGluV3 the other way round from llama.cpp, whose
// numbers the operators have.
aclnnStatus PlanForClient(const Operator& op, std::span<const opsnnArgument> arguments,
                          uint64_t* workspace_size, aclOpExecutor** executor) {
  if (!op.name.starts_with("GeGluV3") || !TorchNpuIsLoaded()) [[likely]] {
    return PlanCall(AsClientMeansIt(op), arguments, workspace_size, executor);
  }
  opsnnArgument renumbered[kMaxParams];
  std::ranges::copy(arguments, renumbered);
  int64_t& form = renumbered[IndexOf(op.params, "approximate")].value.integer;
  if (form == 0 || form == 1) form = 1 - form;
  return PlanCall(op, {renumbered, arguments.size()}, workspace_size, executor);
}

}  // namespace

aclnnStatus Entry::Plan(std::span<const opsnnArgument> arguments, uint64_t* workspace_size,
                        aclOpExecutor** executor) noexcept {
  if (const Operator* op = op_) return PlanForClient(*op, arguments, workspace_size, executor);
  if (executor != nullptr) *executor = nullptr;
  const auto plan = [&](const Operator& op, auto given) {
    op_ = &op;
    return PlanForClient(op, given, workspace_size, executor);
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
