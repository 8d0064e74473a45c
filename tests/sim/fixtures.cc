#include "sim/fixtures.h"

#include <map>
#include <set>
#include <stdexcept>

namespace opsnn::test {
namespace {

const char* Kept(const std::string& text) {
  static std::set<std::string> kept;
  return kept.insert(text).first->c_str();
}

Parameter ParameterOf(const Json& param, size_t position) {
  Parameter parameter = {Kept(param["name"]), KindNamed(param["kind"])};
  if (!param["reads"]) parameter.access = Access::kWritten;
  if (!param["replaces"].is_null()) parameter.replaces = Kept(param["replaces"]);
  if (!param["dtypes"].empty()) parameter.dtype = DtypesByName().at(param["dtypes"][0]);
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

Json DescribeOperators() {
  const char* text = nullptr;
  Require(opsnnDescribeOperators(&text));
  return Json::parse(text);
}

Operator OperatorOf(const Json& definition) {
  Operator op = {Kept(definition["name"])};
  for (const Json& dtype : definition["dtypes"]) op.dtypes.push_back(DtypesByName().at(dtype));
  for (const Json& param : definition["params"]) {
    op.parameters.push_back(ParameterOf(param, op.parameters.size()));
  }
  return op;
}

const Operator& Described(const std::string& name) {
  static std::map<std::string, Operator> known;
  static Json all;  // Parsing it is slow, so that is done again only for a new plug-in.
  if (known.contains(name)) return known.at(name);
  for (const bool is_fresh : {false, true}) {
    if (is_fresh) all = DescribeOperators();
    for (const Json& definition : all) {
      if (definition["name"] == name) return known[name] = OperatorOf(definition);
    }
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

Executor::Executor(const Call& call)
    : Launch(opsnnGetWorkspaceSize, opsnnRun, call.op().name, Descriptors(call).arguments.data(),
             call.arguments.size()) {
  Require(status);
}

aclnnStatus Executor::Override(const char* field, int64_t value) const {
  return opsnnOverridePlan(executor, field, value);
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

}  // namespace opsnn::test
