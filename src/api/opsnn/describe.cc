// The definitions as JSON, from which the bindings and the operator reference are made.
#include <algorithm>
#include <array>
#include <cfloat>

#include "api/opsnn/report.h"
#include "core/fork.h"
#include "core/parse.h"
#include "opsnn/opsnn.h"
#include "opsnn/plugin.h"
#include "registry/extensions.h"
#include "registry/kernels.h"
#include "registry/operators.h"

using namespace opsnn;

namespace {

constexpr std::string_view kKindNames[] = {"tensor", "tensor_list", "scalar",     "double",
                                           "bool",   "int",         "int_array",  "bool_array",
                                           "dtype",  "string",      "scalar_list"};
constexpr std::string_view kFormNames[] = {"elements", "rank_0_or_1", "one_element",
                                           "first_element", "one_per_position"};
constexpr std::string_view kWidthNames[] = {"", "float", "int8", "lower_half"};
constexpr std::string_view kPromotionNames[] = {"", "common", "to_float", "to_bool"};
constexpr std::string_view kDutyNames[] = {"", "skip_if_one", "count_steps", "raise_if_not_finite"};

Json OrNull(std::string_view text) { return text.empty() ? Json() : Json(text); }

Json Describe(DTypeSet dtypes) {
  return Json::Array(dtypes.members(), [](DType dtype) { return NameOf(dtype); });
}

// JSON has no infinity.
Json Limits(const Range& range) {
  if (range.text.empty()) return {};
  return Json::Array(std::array{range.lowest, range.highest},
                     [](double end) { return std::clamp(end, -DBL_MAX, DBL_MAX); });
}

Json Describe(const Param& param, bool in_place) {
  return Json::Object()
      .Add("name", param.name)
      .Add("meaning", param.meaning)
      .Add("kind", kKindNames[static_cast<int>(param.kind)])
      .Add("width", OrNull(kWidthNames[static_cast<int>(param.width)]))
      .Add("form", param.is_tensor() ? kFormNames[static_cast<int>(param.form)] : Json())
      .Add("duty", OrNull(kDutyNames[static_cast<int>(param.duty)]))
      .Add("reads", param.reads)
      .Add("writes", param.writes || in_place)
      .Add("output", param.is_output())
      .Add("sized_by_data", param.sized_by_data)
      .Add("optional", param.optional)
      .Add("dtypes", Describe(param.dtypes))
      .Add("range", OrNull(param.range.text))
      .Add("limits", Limits(param.range))
      .Add("operand", param.promotes)
      .Add("rounded", param.rounded)
      .Add("default", param.default_value ? *param.default_value : Json())
      .Add("replaces", OrNull(param.replaces))
      .Add("choices", Json::Array(Split(param.choices, ','), [](auto choice) { return choice; }))
      .Add("used_if", OrNull(param.used_if.name))
      .Add("used_if_element", param.used_if.element >= 0 ? param.used_if.element : Json())
      .Add("written_if", OrNull(param.written_if.name));
}

// That of InplaceApplyRMSProp is aclnn_apply_rms_prop.h.
std::string HeaderOf(const Operator& op) {
  if (!op.header.empty() || op.plugin != nullptr) return std::string(op.header);
  if (op.prefix != "aclnn") return Concat("opsnn/", FamilyOf(op), ".h");
  constexpr std::string_view kInplace = "Inplace";
  const std::string name(op.name.substr(op.name.starts_with(kInplace) ? kInplace.size() : 0));
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
  std::string header = "aclnn";
  for (size_t i = 0; i < name.size(); ++i) {
    const bool starts_word = i == 0 || !is_upper(name[i - 1]) || is_lower(name[i + 1]);
    if (is_upper(name[i]) && starts_word) header += '_';
    header += is_upper(name[i]) ? static_cast<char>(name[i] - 'A' + 'a') : name[i];
  }
  return header + ".h";
}

std::string SummaryOf(const Operator& op) {
  if (!op.summary.empty() || op.aten.empty()) return std::string(op.summary);
  return Concat("aten.", op.aten, ".");
}

Json OfPlugin(const Operator& op, const char* opsnnOperator::*text) {
  return op.plugin != nullptr && op.plugin->*text != nullptr ? Json(op.plugin->*text) : Json();
}

Json Describe(const Operator& op) {
  Json kernels = Json::Array();
  for (const Kernel* kernel : KernelsOf(op)) {
    kernels.Add(Json::Object().Add("name", kernel->name).Add("device", NameOf(kernel->device)));
  }
  return Json::Object()
      .Add("name", op.name)
      .Add("function", Concat(op.prefix, op.name))
      .Add("aten", OrNull(op.aten))
      .Add("header", HeaderOf(op))
      .Add("summary", SummaryOf(op))
      .Add("formula", op.formula)
      .Add("notes", op.notes)
      .Add("dtypes", Describe(op.dtypes))
      .Add("extra_dtypes", Describe(ExtraDTypesOf(op)))
      .Add("family", FamilyOf(op))
      .Add("engine", op.lowering != nullptr ? op.lowering->engine : kStreamEngine)
      .Add("in_place_twin", op.in_place)
      .Add("promotion", OrNull(kPromotionNames[static_cast<int>(op.promotion)]))
      .Add("mixed_dtypes", op.mixed_dtypes)
      .Add("min_rank", op.min_rank)
      .Add("max_rank", kMaxRank)
      .Add("allows_empty", op.allows_empty)
      .Add("params", Json::Array(op.c_params(),
                                 [&](const Param& param) {
                                   return Describe(param,
                                                   op.in_place && &param == op.params.data());
                                 }))
      .Add("plugin", op.plugin != nullptr)
      .Add("shapes", OfPlugin(op, &opsnnOperator::shapes))
      .Add("backward", OfPlugin(op, &opsnnOperator::backward))
      .Add("kernels", kernels);
}

// The bindings ask at every lookup, since a plug-in may have come. The rest cannot change.
Json DescribeAll() {
  const std::vector<const Operator*> all = AllOperators();
  const auto plugins = std::ranges::find_if(all, &Operator::plugin);
  static constinit Lazy<Json> built_in;
  Json described = built_in.Get([&] {
    return std::make_unique<Json>(Json::Array(std::span(all.begin(), plugins),
                                              [](const Operator* op) { return Describe(*op); }));
  });
  for (const Operator* op : std::span(plugins, all.end())) described.Add(Describe(*op));
  return described;
}

}  // namespace

aclnnStatus opsnnDescribeOperators(const char** json) {
  return Guard(__func__, [&] { *Required(json, "json") = KeepReport(DescribeAll()); });
}
