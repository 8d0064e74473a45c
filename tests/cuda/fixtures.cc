#include "cuda/fixtures.h"

#include <map>
#include <stdexcept>

namespace opsnn::test {
namespace {

const std::map<std::string, aclDataType> kDtypes = {
    {"float32", ACL_FLOAT},  {"float16", ACL_FLOAT16}, {"bfloat16", ACL_BF16},
    {"float64", ACL_DOUBLE}, {"int8", ACL_INT8},       {"int16", ACL_INT16},
    {"int32", ACL_INT32},    {"int64", ACL_INT64},     {"uint8", ACL_UINT8},
    {"uint16", ACL_UINT16},  {"uint32", ACL_UINT32},   {"uint64", ACL_UINT64},
    {"bool", ACL_BOOL}};

const std::map<std::string, opsnnArgumentKind> kKinds = {
    {"tensor", OPSNN_TENSOR},  {"tensor_list", OPSNN_TENSOR_LIST},
    {"scalar", OPSNN_SCALAR},  {"scalar_list", OPSNN_SCALAR_LIST},
    {"double", OPSNN_DOUBLE},  {"bool", OPSNN_BOOL},
    {"int", OPSNN_INT},        {"string", OPSNN_STRING},
    {"dtype", OPSNN_DATA_TYPE}};

const char* TextOf(const Json& text) { return text.get_ref<const std::string&>().c_str(); }

Parameter ParameterOf(const Json& param, size_t position, bool promotes) {
  Parameter parameter = {TextOf(param["name"]), kKinds.at(param["kind"])};
  if (!param["reads"]) parameter.access = Access::kWritten;
  if (!param["replaces"].is_null()) parameter.replaces = TextOf(param["replaces"]);
  parameter.single = parameter.HoldsTensors() && param["form"] != "elements";
  if (parameter.HoldsTensors() && !param["dtypes"].empty()) {
    parameter.dtype = kDtypes.at(param["dtypes"][0]);
  }
  if (parameter.IsElementwise()) {
    parameter.low = 0.1;
    parameter.high = parameter.dtype == ACL_DT_UNDEFINED && promotes ? 9 : 1.9;
  } else if (parameter.single && parameter.kind == OPSNN_TENSOR_LIST) {
    parameter.high = 9;  // Steps, which differ along the list.
  } else if (parameter.kind != OPSNN_BOOL) {
    // With promotion it must be worth something as an integer too.
    parameter.low = parameter.high = (promotes ? 2 : 0.5) + position / 64.0;
  }
  return parameter;
}

}  // namespace

const std::vector<Operator>& CudaFormulas() {
  static const Json definitions = DescribeOperators();
  static const std::vector<Operator> formulas = [] {
    std::vector<Operator> all;
    for (const Json& definition : definitions) {
      if (definition["kernels"].dump().find("cuda_stream") == std::string::npos) continue;
      Operator& op = all.emplace_back(Operator{TextOf(definition["name"])});
      for (const Json& dtype : definition["dtypes"]) op.dtypes.push_back(kDtypes.at(dtype));
      for (const Json& param : definition["params"]) {
        op.parameters.push_back(
            ParameterOf(param, op.parameters.size(), !definition["promotion"].is_null()));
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

Launch::Launch(const Call& call) {
  Descriptors descriptors(call);
  aclScalarList* list = nullptr;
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
    value.scalarList = list = aclCreateScalarList(scalars.data(), scalars.size());
  }
  PlanByName(call.op().name, descriptors.arguments);
  if (list != nullptr) aclDestroyScalarList(list);
}

Launch::Launch(const char* name, const std::vector<opsnnArgument>& arguments) {
  PlanByName(name, arguments);
}

Launch::~Launch() { aclDestroyAclOpExecutor(executor_); }

void Launch::PlanByName(const char* name, const std::vector<opsnnArgument>& arguments) {
  planned_ =
      opsnnGetWorkspaceSize(name, arguments.data(), arguments.size(), &workspace_size_, &executor_);
  if (planned_ != ACLNN_SUCCESS) return;
  aclSetAclOpExecutorRepeatable(executor_);
  if (workspace_size_ > 0) workspace.emplace(workspace_size_);
}

aclnnStatus Launch::Submit(aclrtStream stream) const {
  if (planned_ != ACLNN_SUCCESS) return planned_;
  return opsnnRun(workspace ? workspace->data() : nullptr, workspace_size_, executor_, stream);
}

aclnnStatus Launch::Run() const {
  const aclnnStatus submitted = Submit();
  return submitted != ACLNN_SUCCESS ? submitted : aclrtSynchronizeStream(nullptr);
}

Arguments::~Arguments() {
  for (const auto& [kind, value] : made_) {
    if (kind == OPSNN_TENSOR) aclDestroyTensor(value.tensor);
    if (kind == OPSNN_TENSOR_LIST) aclDestroyTensorList(value.tensorList);
    if (kind == OPSNN_SCALAR) aclDestroyScalar(value.scalar);
  }
}

opsnnArgument Arguments::operator()(const Tensor& tensor) {
  return made_.emplace_back(
      opsnnArgument{OPSNN_TENSOR, {.tensor = tensor.Describe(tensor.data())}});
}

opsnnArgument Arguments::operator()(const std::vector<Tensor>& tensors) {
  std::vector<const aclTensor*> members;
  members.reserve(tensors.size());
  for (const Tensor& tensor : tensors) members.push_back(tensor.Describe(tensor.data()));
  const aclTensorList* list = aclCreateTensorList(members.data(), members.size());
  return made_.emplace_back(opsnnArgument{OPSNN_TENSOR_LIST, {.tensorList = list}});
}

opsnnArgument Arguments::operator()(double scalar) {
  return made_.emplace_back(
      opsnnArgument{OPSNN_SCALAR, {.scalar = aclCreateScalar(&scalar, ACL_DOUBLE)}});
}

}  // namespace opsnn::test
