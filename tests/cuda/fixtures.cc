#include "cuda/fixtures.h"

#include <stdexcept>

namespace opsnn::test {
namespace {

// Wider ranges than the simulator's, and scalars of the call's dtype.
void Widen(Parameter& parameter, bool promotes) {
  if (!parameter.HoldsTensors()) parameter.dtype = ACL_DT_UNDEFINED;
  if (parameter.IsElementwise()) {
    parameter.high = parameter.dtype == ACL_DT_UNDEFINED && promotes ? 9 : 1.9;
  } else if (promotes && parameter.low > 0) {
    // With promotion it must be worth something as an integer too.
    parameter.low = parameter.high += 1.5;
  }
}

// Fills in the kinds of argument that a Call has no value for.
aclnnStatus PlanByName(const Call& call, uint64_t* size, aclOpExecutor** executor) {
  Descriptors descriptors(call);
  Owned<aclScalarList> list;
  for (size_t k = 0; k < call.arguments.size(); ++k) {
    auto& [kind, value] = descriptors.arguments[k];
    if (kind == OPSNN_INT) value.integer = 1;
    if (kind == OPSNN_STRING) value.string = "tanh";
    if (kind == OPSNN_DATA_TYPE) value.dataType = call.variant.dtype;
    if (kind != OPSNN_SCALAR_LIST) continue;
    std::vector<const aclScalar*> scalars;
    for (size_t i = 0; i < call.arguments[0].tensors.size(); ++i) {
      double number = 2.0 + i / 2;  // NOLINT(bugprone-integer-division): neighbours share one.
      scalars.push_back(aclCreateScalar(&number, ACL_DOUBLE));
    }
    list.reset(aclCreateScalarList(scalars.data(), scalars.size()), aclDestroyScalarList);
    value.scalarList = list;
  }
  return opsnnGetWorkspaceSize(call.op().name, descriptors.arguments.data(), call.arguments.size(),
                               size, executor);
}

}  // namespace

const std::vector<Operator>& CudaFormulas() {
  static const std::vector<Operator> formulas = [] {
    std::vector<Operator> all;
    for (const Json& definition : DescribeOperators()) {
      if (definition["kernels"].dump().find("cuda_stream") == std::string::npos) continue;
      for (Parameter& parameter : all.emplace_back(OperatorOf(definition)).parameters) {
        Widen(parameter, !definition["promotion"].is_null());
      }
    }
    return all;
  }();
  return formulas;
}

const Operator& Formula(std::string_view name) {
  for (const Operator& op : CudaFormulas()) {
    if (op.name == name) return op;
  }
  throw std::invalid_argument("cuda has no formula " + std::string(name));
}

Repeatable::Repeatable(const Call& call) : Launch(PlanByName, opsnnRun, call) {
  repeatable_ = status == ACLNN_SUCCESS && aclSetAclOpExecutorRepeatable(executor) == ACLNN_SUCCESS;
}

}  // namespace opsnn::test
