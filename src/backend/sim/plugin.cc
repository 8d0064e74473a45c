#include "backend/sim/plugin.h"

#include <algorithm>

#include "backend/sim/task.h"
#include "core/error.h"
#include "engine/plugin_dtype.h"
#include "engine/plugin_shapes.h"

namespace opsnn::sim {
namespace {

// One for each size in the pattern, of which "..." joins several. Without any, all are joined.
std::vector<GlobalAxis> AxesOfPattern(const TensorView& view,
                                      const std::optional<ShapePattern>& pattern) {
  if (!pattern || pattern->size() <= 1) return {JoinedAxis(view, ~0U)};
  std::vector<GlobalAxis> axes;
  int first = 0;
  for (const std::string& size : *pattern) {
    const int count = size == kAnyAxes ? view.rank + 1 - static_cast<int>(pattern->size()) : 1;
    axes.push_back(JoinedAxis(view, ((1U << count) - 1) << first));
    first += count;
  }
  return axes;
}

GlobalTensors TensorsOfPlugin(const Call& call) {
  const ShapePatterns& patterns = PatternsOf(*call.op);
  if (patterns.empty()) return StreamsOf(call, WalkOrder::kRowMajor);
  GlobalTensors tensors;
  for (const int p : ParamsIn(call.op->sorts.tensors)) {
    tensors.push_back(
        ArgumentOf(call, call.tensor(p, 0), AxesOfPattern(call.tensor(p, 0), patterns[p])));
  }
  return tensors;
}

void ExpectWithin(int64_t given, int64_t least, int64_t most, std::string_view argument) {
  if (given < least || given > most)
    Refuse(argument, ": expected ", least, " to ", most, ", given ", given);
}

void AddKnob(PlanLayout& layout, const opsnnKnob& knob) {
  const std::string_view name = Required(knob.field, "knobs: field");
  const auto field = std::ranges::find(layout.fields, name, &PlanField::name);
  if (field == layout.fields.end())
    Refuse("knobs: expected a field of the plan, given \"", name, "\"");
  constexpr Knob::Kind kKinds[] = {Knob::kTile, Knob::kBuffers, Knob::kCores, Knob::kChoice};
  ExpectWithin(knob.kind, 0, OPSNN_KNOB_CHOICE, Concat("knobs: ", name, ": kind"));
  ExpectWithin(knob.most, 0, INT64_MAX, Concat("knobs: ", name, ": most"));
  ExpectWithin(knob.step, 0, INT32_MAX, Concat("knobs: ", name, ": step"));
  field->least = knob.kind == OPSNN_KNOB_CHOICE ? 0 : 1;
  const int64_t most = std::clamp<int64_t>(knob.most, field->least, INT32_MAX);
  field->knob = {kKinds[knob.kind], most, std::max<int64_t>(knob.step, 1)};
}

class PluginTask final : public SimulatedTask {
 public:
  PluginTask(const Call& call, const Settings& settings, Device& device)
      : SimulatedTask(settings, device), plugin_(*call.op->plugin) {
    bool has_results = false;
    for (const int p : ParamsIn(call.written)) has_results |= call.tensor(p, 0).size > 0;
    if (!has_results) return;
    try {
      Tile(call);
    } catch (const Error& error) {
      Refuse("tiling function: ", error.what());
    }
  }

  // Only the kernel knows.
  double Flops(const Call& call) const override {
    constexpr int64_t kPatience = 10'000'000;
    const Arithmetic counted =
        Rehearse({call, settings_, profile_, launch_, Bind(call)}, kPatience).arithmetic;
    return counted.matrix_flops + counted.vector_flops;
  }

 private:
  void Tile(const Call& call) {
    const PluginCall described(call, Outputs::kCheck);
    const TensorView& tensor = call.tensors.front();
    const opsnnTilingInput input{.elements = tensor.size,
                                 .elementBytes = SizeOf(tensor.dtype),
                                 .cores = profile_.cores,
                                 .ubBytes = profile_.ub_bytes,
                                 .blockBytes = profile_.block_bytes,
                                 .dtype = static_cast<aclDataType>(tensor.dtype),
                                 .call = &described.get(),
                                 .headroomBytes = profile_.headroom_bytes,
                                 .operandBytes = profile_.operand_bytes,
                                 .accumulatorBytes = profile_.accumulator_bytes,
                                 .matrixBlock = kMatrixBlock,
                                 .clockMhz = profile_.clock_mhz,
                                 .copyBytesPerCycle = profile_.copy_bytes_per_cycle,
                                 .copySetupCycles = profile_.copy_setup_cycles,
                                 .vectorBytesPerCycle = profile_.vector_bytes_per_cycle,
                                 .matrixBlockCycles = profile_.matrix_block_cycles,
                                 .matrixSetupCycles = profile_.matrix_setup_cycles};
    alignas(std::max_align_t) std::byte plan[OPSNN_MAX_PLAN_BYTES] = {};
    opsnnTiling tiling{.plan = plan};
    if (const char* failure = plugin_.tile(plugin_.user, &input, &tiling)) Refuse(failure);
    if (tiling.blockDim < 1) Refuse("blockDim: expected at least 1, given ", tiling.blockDim);
    ExpectWithin(tiling.stages, 0, OPSNN_MAX_STAGES, "stages");
    ExpectWithin(static_cast<int64_t>(tiling.knobCount), 0, OPSNN_MAX_KNOBS, "knobCount");
    ExpectWithin(static_cast<int64_t>(tiling.workspaceCount), 0, OPSNN_MAX_WORKSPACES,
                 "workspaceCount");

    PlanLayout layout = ToPlanLayout(tiling.layout);
    for (const opsnnKnob& knob : std::span(tiling.knobs, tiling.knobCount)) AddKnob(layout, knob);
    launch_ = Launch(std::move(layout), plan, tiling.blockDim);
    launch_.tiling_key = tiling.tilingKey;
    for (const opsnnWorkspace& each : std::span(tiling.workspaces, tiling.workspaceCount)) {
      AddWorkspace(call, each);
    }
    for (int64_t stage = 0; tiling.stages > 1 && stage < tiling.stages; ++stage) {
      stages_.push_back(Concat("stage ", stage));
    }
  }

  void AddWorkspace(const Call& call, const opsnnWorkspace& given) {
    const std::string name = Required(given.name, "workspaces: name");
    if (std::ranges::count(call.op->params, name, &Param::name) > 0 ||
        std::ranges::count(workspaces_, name, &GlobalTensor::name) > 0) {
      Refuse("workspaces: expected a new name, given \"", name, "\"");
    }
    const std::string argument = Concat("workspaces: ", name);
    constexpr int64_t kOneElement[] = {1};
    const std::span<const int64_t> dims = DimsOf(given.shape, argument);
    workspaces_.push_back(
        WorkspaceOf(name, PluginDType(given.dtype, argument), dims.empty() ? kOneElement : dims));
  }

  BoundKernel Bind(const Call& call) const override {
    GlobalTensors tensors = TensorsOfPlugin(call);
    tensors.insert(tensors.end(), workspaces_.begin(), workspaces_.end());
    const auto described = std::make_shared<PluginCall>(call, Outputs::kCheck);
    const auto run = [this, described, count = static_cast<int32_t>(tensors.size())](Core& core) {
      opsnnCore handle{core, described->get(), count};
      const char* failure = plugin_.kernel(plugin_.user, &handle);
      // An error stands, even if the kernel ignored it.
      if (const Finding* error = core.machine().findings.error()) Refuse(error->message);
      if (failure != nullptr) Refuse(failure);
    };
    return {std::move(tensors), run, stages_};
  }

  int64_t CoresOfPlan() const override {
    std::optional<int64_t> cores;
    for (const PlanField& field : launch_.layout().fields) {
      if (field.knob.kind != Knob::kCores) continue;
      const int64_t factor = std::clamp<int64_t>(launch_.Get(field), 1, INT32_MAX);
      cores = std::min<int64_t>(cores.value_or(1) * factor, INT32_MAX);
    }
    return cores.value_or(launch_.block_dim);
  }

  const opsnnOperator& plugin_;
  GlobalTensors workspaces_;
  std::vector<std::string> stages_;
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
  return Plan<PluginTask>(call, settings, device);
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
