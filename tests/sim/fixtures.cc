#include "sim/fixtures.h"

#include <map>
#include <set>
#include <stdexcept>
#include <utility>

namespace opsnn::test {
namespace {

void Require(int status) {
  if (status != ACL_SUCCESS) throw std::runtime_error(aclGetRecentErrMsg());
}

const char* Kept(const std::string& text) {
  static std::set<std::string> kept;
  return kept.insert(text).first->c_str();
}

aclDataType DtypeOf(const std::string& name) {
  static const std::map<std::string, aclDataType> kDtypes = {{"float32", ACL_FLOAT},
                                                             {"float16", ACL_FLOAT16},
                                                             {"bfloat16", ACL_BF16},
                                                             {"float64", ACL_DOUBLE},
                                                             {"int64", ACL_INT64}};
  return kDtypes.at(name);
}

Parameter ParameterOf(const Json& param, size_t position) {
  static const std::map<std::string, opsnnArgumentKind> kKinds = {
      {"tensor", OPSNN_TENSOR},
      {"tensor_list", OPSNN_TENSOR_LIST},
      {"scalar", OPSNN_SCALAR},
      {"double", OPSNN_DOUBLE},
      {"bool", OPSNN_BOOL}};
  Parameter parameter = {Kept(param["name"]), kKinds.at(param["kind"])};
  if (!param["reads"]) parameter.access = Access::kWritten;
  if (!param["replaces"].is_null()) parameter.replaces = Kept(param["replaces"]);
  if (!param["dtypes"].empty()) parameter.dtype = DtypeOf(param["dtypes"][0]);
  parameter.single = parameter.HoldsTensors() && param["form"] != "elements";
  if (parameter.IsElementwise()) {
    parameter.low = 0.1;
    parameter.high = 1;
  } else if (parameter.single && parameter.kind == OPSNN_TENSOR_LIST) {
    parameter.high = 9;  // Steps, which differ along the list.
  } else if (parameter.kind != OPSNN_BOOL) {
    parameter.low = parameter.high = 0.5 + position / 64.0;
  }
  return parameter;
}

}  // namespace

OnDevice::OnDevice(const std::string& device) : trace_(__FILE__, __LINE__, device) {
  Require(aclrtGetCurrentContext(&previous_));
  Require(opsnnCreateContext(&context_, device.c_str()));
}

OnDevice::~OnDevice() {
  EXPECT_OK(aclrtDestroyContext(context_));
  EXPECT_OK(aclrtSetCurrentContext(previous_));
}

Json DescribeOperators() {
  const char* text = nullptr;
  Require(opsnnDescribeOperators(&text));
  return Json::parse(text);
}

const Operator& Described(const std::string& name) {
  static std::map<std::string, Operator> known;
  if (known.contains(name)) return known.at(name);
  for (const Json& definition : DescribeOperators()) {
    if (definition["name"] != name) continue;
    Operator& op = known[name] = {Kept(name)};
    for (const Json& dtype : definition["dtypes"]) op.dtypes.push_back(DtypeOf(dtype));
    for (const Json& param : definition["params"]) {
      op.parameters.push_back(ParameterOf(param, op.parameters.size()));
    }
    return op;
  }
  throw std::invalid_argument("no operator " + name);
}

Call CallOf(const std::string& name, const Dims& shape, aclDataType dtype) {
  return {{&Described(name), dtype}, {shape}};
}

Call ShapeOnly(const std::string& name, int64_t elements, aclDataType dtype) {
  Call call = CallOf(name, {1}, dtype);
  for (Argument& argument : call.arguments) {
    if (argument.parameter->IsElementwise()) argument.tensors = {{nullptr, dtype, {{elements}}}};
  }
  return call;
}

Executor::Executor(const Call& call) {
  const Descriptors descriptors(call);
  Require(opsnnGetWorkspaceSize(call.op().name, descriptors.arguments.data(),
                                descriptors.arguments.size(), &workspace_size_, &executor_));
}

Executor::~Executor() {
  if (executor_ != nullptr) aclDestroyAclOpExecutor(executor_);
}

aclnnStatus Executor::Override(const char* field, int64_t value) const {
  return opsnnOverridePlan(executor_, field, value);
}

Json Executor::Explain() const {
  const char* text = nullptr;
  Require(opsnnExplain(executor_, &text));
  return Json::parse(text);
}

aclnnStatus Executor::Submit(aclrtStream stream) {
  return opsnnRun(nullptr, workspace_size_, std::exchange(executor_, nullptr), stream);
}

aclnnStatus Executor::Run() {
  const aclnnStatus submitted = Submit();
  return submitted != ACLNN_SUCCESS ? submitted : aclrtSynchronizeStream(nullptr);
}

Names Kinds(const Json& report, const std::string& severity) {
  std::set<std::string> kinds;
  for (const Json& finding : report.at("findings")) {
    if (severity.empty() || finding["severity"] == severity) kinds.emplace(finding["kind"]);
  }
  return {kinds.begin(), kinds.end()};
}

Json Finding(const Json& report, const std::string& kind) {
  for (const Json& finding : report.at("findings")) {
    if (finding["kind"] == kind) return finding;
  }
  throw std::runtime_error("no " + kind + " in " + report["findings"].dump());
}

testing::AssertionResult Has(const Json& actual, const Json& expected) {
  for (const auto& [key, value] : expected.items()) {
    if (!actual.contains(key) || actual[key] != value) {
      return testing::AssertionFailure() << key << " is not " << value << " in " << actual;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult IsInvalid(int status, const Names& fragments) {
  if (status != ACL_ERROR_INVALID_PARAM && status != ACLNN_ERR_PARAM_INVALID) {
    return testing::AssertionFailure() << "status " << status << ": " << aclGetRecentErrMsg();
  }
  return ErrorMentions(fragments);
}

}  // namespace opsnn::test
