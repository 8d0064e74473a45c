// Loads plug-ins, and turns what they register into operators.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <memory>

#include "api/guard.h"
#include "api/opsnn/plugin_bodies.h"
#include "core/shape.h"
#include "engine/plugin_dtype.h"
#include "engine/plugin_shapes.h"
#include "math/float_mode.h"
#include "opsnn/plugin.h"
#include "registry/operators.h"

using namespace opsnn;

namespace {

static_assert(OPSNN_MAX_PLUGIN_PARAMS <= std::min(kMaxStreams, kMaxCoefficients));
static_assert(OPSNN_MAX_RANK == kMaxRank);

// A plug-in's numbers reach its formula as they are.
void CopyNumbers(const double* numbers, double* coefficients) {
  std::memcpy(coefficients, numbers, OPSNN_MAX_PLUGIN_PARAMS * sizeof(double));
}

// Names become Python identifiers and keys in files.
std::string_view Identifier(const char* text, std::string_view argument) {
  const std::string_view name = Required(text, argument);
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto may_follow = [&](char c) {
    return is_letter(c) || c == '_' || (c >= '0' && c <= '9');
  };
  if (name.empty() || !is_letter(name[0]) || !std::all_of(name.begin(), name.end(), may_follow)) {
    Refuse(argument, ": expected a letter and then letters, digits or underscores, given \"", name,
           "\"");
  }
  return name;
}

// An older version's struct is shorter.
opsnnOperator Upgraded(const opsnnOperator& given) {
  opsnnOperator whole{};
  std::memcpy(&whole, &given, given.version == 1 ? offsetof(opsnnOperator, shapes) : sizeof whole);
  return whole;
}

// Owns everything that its Operator points to.
class PluginOperator {
 public:
  explicit PluginOperator(const opsnnOperator& given) : callbacks_{given, {}} {
    op_.name = Keep(Identifier(given.name, "name"));
    op_.prefix = "opsnn";
    op_.summary = Keep(given.summary != nullptr ? given.summary : "");
    op_.formula = Keep(given.formulaText != nullptr ? given.formulaText : "");
    op_.may_flush_subnormals = false;
    op_.plugin = &callbacks_;
    ReadParams(given);
    ReadDTypes(given);
    ReadShapes(given);
    if (given.backward != nullptr) callbacks_.backward = Keep(given.backward).data();
    if (given.flopsPerElement < 0)
      Refuse("flopsPerElement: expected at least 0, given ", given.flopsPerElement);
    const bool has_kernel = given.tile != nullptr || given.kernel != nullptr;
    if (has_kernel && op_.infer != nullptr) op_.lowering = &kOwnKernel;
    const bool has_other_body = AdoptBodies(callbacks_, op_) || given.formula != nullptr;
    if (has_other_body ? has_kernel : given.tile == nullptr || given.kernel == nullptr) {
      Refuse("formula: expected either that, or both tile and kernel");
    }
  }
  PluginOperator(const PluginOperator&) = delete;
  PluginOperator& operator=(const PluginOperator&) = delete;

  const Operator& op() const { return op_; }

 private:
  std::string_view Keep(std::string_view text) { return texts_.emplace_back(text); }

  void ReadParams(const opsnnOperator& given) {
    if (given.paramCount < 2 || given.paramCount > OPSNN_MAX_PLUGIN_PARAMS) {
      Refuse("params: expected 2 to ", OPSNN_MAX_PLUGIN_PARAMS, ", given ", given.paramCount);
    }
    int with_role[3] = {};
    for (const opsnnParam& each : std::span(Required(given.params, "params"), given.paramCount)) {
      const std::string_view name = Keep(Identifier(each.name, "params: name"));
      const std::string_view meaning = Keep(each.meaning != nullptr ? each.meaning : "");
      if (std::any_of(params_.begin(), params_.end(),
                      [=](const Param& p) { return p.name == name; })) {
        Refuse("params: expected distinct names, given \"", name, "\" twice");
      }
      CheckEnum(each.role, OPSNN_ROLE_NUMBER, Concat("params: ", name, ": role"));
      ++with_role[each.role];
      Param param = each.role == OPSNN_ROLE_OUTPUT ? Output(name, meaning) : Input(name, meaning);
      if (each.role == OPSNN_ROLE_NUMBER) {
        param = Double(name, meaning);
        if (!std::isnan(each.defaultValue)) param.default_value = each.defaultValue;
      }
      params_.push_back(param);
    }
    if (with_role[OPSNN_ROLE_INPUT] == 0 || with_role[OPSNN_ROLE_OUTPUT] == 0) {
      Refuse("params: expected an input and an output, given ", with_role[OPSNN_ROLE_INPUT],
             " inputs and ", with_role[OPSNN_ROLE_OUTPUT], " outputs");
    }
    op_.params = params_;
    op_.sorts = ParamSorts(params_);
  }

  void ReadDTypes(const opsnnOperator& given) {
    if (given.dtypeCount < 1 || given.dtypeCount > 3)
      Refuse("dtypes: expected 1 to 3, given ", given.dtypeCount);
    op_.dtypes = {};
    for (const aclDataType dtype : std::span(Required(given.dtypes, "dtypes"), given.dtypeCount)) {
      op_.dtypes.insert(PluginDType(dtype, "dtypes"));
    }
  }

  void ReadShapes(const opsnnOperator& given) {
    if (given.shapes == nullptr && given.shapeRule == nullptr && given.tensorReference == nullptr) {
      Required(given.reference, "reference");
      op_.prepare = &CopyNumbers;
      return;
    }
    if (given.formula != nullptr)
      Refuse("shapes: expected none for a formula, which is elementwise");
    if (given.tensorReference == nullptr)
      Refuse("reference: expected one of whole tensors, since the operator is not elementwise");
    callbacks_.shapes = Keep(given.shapes != nullptr ? given.shapes : "").data();
    callbacks_.patterns = ParsePatterns(callbacks_.shapes, params_);
    for (const int p : ParamsIn(op_.sorts.written)) {
      if (!callbacks_.patterns[p] && given.shapeRule == nullptr && given.bodies == nullptr)
        Refuse("shapes: expected that of ", params_[p].name, ", or a shape rule that sets it");
    }
    op_.infer = &InferPluginCall;
  }

  PluginCallbacks callbacks_;  // But for `shapes` and `backward`, its texts and arrays are stale.
  std::deque<std::string> texts_;
  std::vector<Param> params_;
  Operator op_{};
};

const Operator& PluginNamed(const char* name, size_t count) {
  const Operator& op = FindOperator(Required(name, "name"));
  if (op.plugin == nullptr)
    Refuse("name: expected a plug-in's operator, given the built-in ", op.name);
  if (count != op.params.size())
    Refuse("count: expected ", op.params.size(), " for ", op.name, ", given ", count);
  return op;
}

}  // namespace

aclnnStatus opsnnRegisterOperator(const opsnnOperator* op) {
  const bool is_known = op != nullptr && op->version >= 1 && op->version <= OPSNN_PLUGIN_VERSION;
  const bool named = is_known && op->name != nullptr;
  return Guard(named ? op->name : __func__, [&] {
    Required(op, "op");
    if (!is_known) Refuse("version: expected 1 to ", OPSNN_PLUGIN_VERSION, ", given ", op->version);
    auto plugin = std::make_unique<PluginOperator>(Upgraded(*op));
    AddOperator(plugin->op());
    [[maybe_unused]] const PluginOperator* const for_good = plugin.release();
  });
}

aclnnStatus opsnnLoadPlugin(const char* path) {
  return Guard(__func__, [&] { LoadPlugin(Required(path, "path"), "path"); });
}

aclnnStatus opsnnRunReference(const char* name, double* const* columns, size_t count,
                              int64_t length) {
  return Guard(__func__, [&] {
    const Operator& op = PluginNamed(name, count);
    if (op.plugin->reference == nullptr)
      Refuse("name: expected an elementwise operator, given ", op.name);
    if (length < 0) Refuse("length: expected at least 0, given ", length);
    if (length == 0) return;
    void* data[OPSNN_MAX_PLUGIN_PARAMS];
    for (size_t p = 0; p < count; ++p)
      data[p] = Required(Required(columns, "columns")[p], op.params[p].name);
    const FloatMode mode(Subnormals::kKeep);
    op.plugin->reference(op.plugin->user, data, length);
  });
}

aclnnStatus opsnnRunTensorReference(const char* name, const opsnnGiven* params, double* const* data,
                                    size_t count) {
  return Guard(__func__, [&] {
    const Operator& op = PluginNamed(name, count);
    if (op.plugin->tensorReference == nullptr)
      Refuse("name: expected an operator with shapes, given the elementwise ", op.name);
    Required(params, "params");
    Required(data, "data");
    // The reference trusts its shapes, so they pass the checks of a real call.
    Call call{&op, op.sorts.tensors};
    for (int p = 0; p < call.param_count(); ++p) {
      const Param& param = op.params[p];
      call.arguments[p] = {call.tensors.size(), param.is_tensor() ? 1U : 0U, params[p].number};
      if (!param.is_tensor()) continue;
      call.tensors.push_back(
          DenseView(op.dtypes.members().front(), DimsOf(params[p].shape, param.name)));
      if (call.tensors.back().size > 0) Required(data[p], param.name);
    }
    call.Settle(call.on);
    op.infer(call, Outputs::kCheck);
    const PluginCall described(call, Outputs::kCheck);
    const FloatMode mode(Subnormals::kKeep);
    if (const char* failure = op.plugin->tensorReference(op.plugin->user, &described.get(), data))
      Refuse("reference: ", failure);
  });
}
