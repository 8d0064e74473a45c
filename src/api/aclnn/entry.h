// Makes each C entry point one call, and checks its signature against the definition.
#pragma once

#include "api/aclnn/executor.h"
#include "ops/catalog.h"

namespace opsnn {

constexpr opsnnArgument ToArgument(const aclTensor* x) { return {OPSNN_TENSOR, {.tensor = x}}; }
constexpr opsnnArgument ToArgument(const aclTensorList* x) {
  return {OPSNN_TENSOR_LIST, {.tensorList = x}};
}
constexpr opsnnArgument ToArgument(const aclScalar* x) { return {OPSNN_SCALAR, {.scalar = x}}; }
constexpr opsnnArgument ToArgument(double x) { return {OPSNN_DOUBLE, {.number = x}}; }
constexpr opsnnArgument ToArgument(bool x) { return {OPSNN_BOOL, {.flag = x}}; }

template <class Op, class... Arguments>
constexpr bool MatchesDefinition() {
  size_t p = 0;
  return sizeof...(Arguments) == Op::kParams.size() &&
         ((ToArgument(Arguments{}).kind == static_cast<int>(Op::kParams[p++].kind)) && ...);
}

template <class Op, class... Arguments>
aclnnStatus Plan(uint64_t* workspace_size, aclOpExecutor** executor, Arguments... arguments) {
  static_assert(MatchesDefinition<Op, Arguments...>());
  const opsnnArgument packed[] = {ToArgument(arguments)...};
  return PlanCall(ops::kOperator<Op>, packed, workspace_size, executor);
}

template <class Op>
aclnnStatus Run(void* workspace, uint64_t workspace_size, aclOpExecutor* executor,
                aclrtStream stream) {
  return RunCall(ops::kOperator<Op>, workspace, workspace_size, executor, stream);
}

}  // namespace opsnn
