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
constexpr opsnnArgument ToArgument(int64_t x) { return {OPSNN_INT, {.integer = x}}; }
constexpr opsnnArgument ToArgument(int8_t x) { return ToArgument(int64_t{x}); }
constexpr opsnnArgument ToArgument(const aclIntArray* x) {
  return {OPSNN_INT_ARRAY, {.intArray = x}};
}
constexpr opsnnArgument ToArgument(const aclBoolArray* x) {
  return {OPSNN_BOOL_ARRAY, {.boolArray = x}};
}
constexpr opsnnArgument ToArgument(aclDataType x) { return {OPSNN_DATA_TYPE, {.dataType = x}}; }
constexpr opsnnArgument ToArgument(const char* x) { return {OPSNN_STRING, {.string = x}}; }
constexpr opsnnArgument ToArgument(const aclScalarList* x) {
  return {OPSNN_SCALAR_LIST, {.scalarList = x}};
}

// For a parameter that some client passes as an int through a pointer from dlsym, which leaves the
// upper half undefined. Every value that the operator takes must fit.
constexpr int64_t LowerHalf(int64_t x) { return static_cast<int32_t>(x); }

template <class Op, class... Given>
constexpr bool MatchesDefinition() {
  constexpr std::span<const Param> kParams = ops::kOperator<Op>.c_params();
  size_t p = 0;
  return sizeof...(Given) == kParams.size() &&
         ((ToArgument(Given{}).kind == static_cast<int>(kParams[p++].kind)) && ...);
}

template <class Op, class... Given>
aclnnStatus Plan(uint64_t* workspace_size, aclOpExecutor** executor, Given... arguments) {
  static_assert(MatchesDefinition<Op, Given...>());
  const opsnnArgument packed[] = {ToArgument(arguments)...};
  return PlanCall(ops::kOperator<Op>, packed, workspace_size, executor);
}

template <class Op>
aclnnStatus Run(void* workspace, uint64_t workspace_size, aclOpExecutor* executor,
                aclrtStream stream) {
  return RunCall(ops::kOperator<Op>, workspace, workspace_size, executor, stream);
}

}  // namespace opsnn
