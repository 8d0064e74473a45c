#include "backend/sim/plugin.h"

#include <algorithm>

#include "backend/sim/task.h"
#include "core/error.h"

namespace opsnn::sim {
namespace {

class PluginTask final : public FormulaTask {
 public:
  PluginTask(const Call& call, const Settings& settings, Device& device)
      : FormulaTask(settings, device, WalkOrder::kRowMajor), plugin_(*call.op->plugin) {
    const TensorView& tensor = call.tensors.front();
    if (tensor.size == 0) return;
    const opsnnTilingInput input{tensor.size,          SizeOf(tensor.dtype),
                                 profile_.cores,       profile_.ub_bytes,
                                 profile_.block_bytes, static_cast<aclDataType>(tensor.dtype)};
    alignas(std::max_align_t) std::byte plan[OPSNN_MAX_PLAN_BYTES] = {};
    opsnnTiling tiling{.plan = plan};
    if (const char* failure = plugin_.tile(plugin_.user, &input, &tiling))
      Refuse("tiling function: ", failure);
    if (tiling.blockDim < 1)
      Refuse("tiling function: blockDim: expected at least 1, given ", tiling.blockDim);
    launch_ = Launch(ToPlanLayout(tiling.layout), plan, tiling.blockDim);
    launch_.tiling_key = tiling.tilingKey;
  }

 private:
  void RunCore(Core& core, std::span<const CoefficientArray> /*coefficients*/) const override {
    opsnnCore handle{core, settings_};
    const char* failure = plugin_.kernel(plugin_.user, &handle);
    // An error stands, even if the kernel ignored it.
    if (const Finding* error = core.machine().findings.error()) Refuse(error->message);
    if (failure != nullptr) Refuse(failure);
  }

  const opsnnOperator& plugin_;
};

bool HasOwnKernel(const Operator& op) {
  return op.plugin != nullptr && op.plugin->kernel != nullptr;
}

}  // namespace

std::string_view WhyNoFormula(const Operator& op) {
  return HasOwnKernel(op) ? "the operator has a kernel of its own, and no formula" : "";
}

std::string_view WhyNoOwnKernel(const Operator& op) {
  return HasOwnKernel(op) ? "" : "the operator has no kernel of its own";
}

std::shared_ptr<Task> PlanPluginKernel(const Call& call, const Settings& settings, Device& device) {
  return std::make_shared<PluginTask>(call, settings, device);
}

PlanLayout ToPlanLayout(const opsnnPlanLayout& given) {
  if (given.bytes > OPSNN_MAX_PLAN_BYTES || given.fieldCount > given.bytes / 4) {
    Refuse("plan: expected at most ", OPSNN_MAX_PLAN_BYTES,
           " bytes, with 4 or 8 for each field, given ", given.bytes, " bytes and ",
           given.fieldCount, " fields");
  }
  if (given.fieldCount > 0) Required(given.fields, "plan: fields");
  PlanLayout layout{.bytes = given.bytes};
  for (const opsnnPlanField& field : std::span(given.fields, given.fieldCount)) {
    Required(field.name, "plan: field name");
    if ((field.bytes != 4 && field.bytes != 8) ||
        uint64_t{field.offset} + field.bytes > given.bytes) {
      Refuse("plan: ", field.name, ": expected 4 or 8 bytes within the plan's ", given.bytes,
             ", given ", field.bytes, " at offset ", field.offset);
    }
    layout.fields.push_back({field.name, field.offset, field.bytes});
  }
  std::sort(layout.fields.begin(), layout.fields.end(),
            [](const PlanField& a, const PlanField& b) { return a.offset < b.offset; });
  return layout;
}

}  // namespace opsnn::sim
