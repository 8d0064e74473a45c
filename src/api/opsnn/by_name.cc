#include "api/opsnn/by_name.h"

#include "api/aclnn/bind.h"
#include "api/aclnn/descriptors.h"
#include "api/aclnn/executor.h"
#include "engine/checks.h"
#include "math/float_mode.h"

using namespace opsnn;

void opsnn::CheckKinds(const Operator& op, const opsnnArgument* arguments, size_t count) {
  constexpr std::string_view kNames[] = {"OPSNN_TENSOR",    "OPSNN_TENSOR_LIST", "OPSNN_SCALAR",
                                         "OPSNN_DOUBLE",    "OPSNN_BOOL",        "OPSNN_INT",
                                         "OPSNN_INT_ARRAY", "OPSNN_BOOL_ARRAY",  "OPSNN_DATA_TYPE",
                                         "OPSNN_STRING",    "OPSNN_SCALAR_LIST"};
  Required(arguments, "arguments");
  if (count != op.c_params().size())
    Refuse("count: expected ", op.c_params().size(), ", given ", count);
  for (size_t p = 0; p < count; ++p) {
    const int expected = static_cast<int>(op.params[p].kind);
    const int given = arguments[p].kind;
    if (given == expected) continue;
    const bool known = given >= 0 && given < std::ssize(kNames);
    Refuse(op.params[p].name, ": expected kind ", kNames[expected], ", given ",
           known ? std::string(kNames[given]) : Concat(given));
  }
}

aclnnStatus opsnnGetWorkspaceSize(const char* name, const opsnnArgument* arguments, size_t count,
                                  uint64_t* workspaceSize, aclOpExecutor** executor) {
  return WithOperator(__func__, name, arguments, count, [&](const Operator& op, auto given) {
    return PlanCall(op, given, workspaceSize, executor);
  });
}

aclnnStatus opsnnRun(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  const Operator* op = nullptr;
  const aclnnStatus status = Guard(__func__, [&] { op = ExecutorOf(executor).call.op; });
  return op != nullptr ? RunCall(*op, workspace, workspaceSize, executor, stream) : status;
}

aclnnStatus opsnnInferOutputs(const char* name, const opsnnArgument* arguments, size_t count) {
  return WithOperator(__func__, name, arguments, count, [](const Operator& op, auto given) {
    return Guard(op.name, [&] {
      const FloatMode mode(Subnormals::kKeep);
      Call call;
      Bind(call, op, given);
      CheckArguments(call, Outputs::kInfer);
      for (int p = 0; p < call.param_count(); ++p) {
        if (!call.param(p).is_output()) continue;
        size_t position = 0;
        for (const aclTensor* handle : TensorsIn(given[p], call.param(p))) {
          TensorDescriptor& output = DescriptorOf(handle, call.param(p).name);
          output.view = call.tensor(p, position++);
          output.storage_dims.clear();
        }
      }
    });
  });
}
