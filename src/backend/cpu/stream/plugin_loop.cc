// The loop around a plug-in's formula, which takes a column of floats for every parameter.
#include <algorithm>

#include "backend/cpu/stream/piece.h"
#include "backend/cpu/stream/sign_loops.h"
#include "opsnn/plugin.h"

namespace opsnn::cpu {
namespace {

void PluginLoop(const LoopArguments& arguments) {
  constexpr int64_t kStretch = 512;
  const std::span<const Param> params = arguments.op->params;
  float repeated[OPSNN_MAX_PLUGIN_PARAMS][kStretch];
  void* columns[OPSNN_MAX_PLUGIN_PARAMS];
  for (size_t p = 0; p < params.size(); ++p) {
    if (params[p].is_tensor()) continue;
    std::fill_n(repeated[p], std::min(kStretch, arguments.count),
                static_cast<float>(arguments.coefficients[p]));
    columns[p] = repeated[p];
  }
  const opsnnOperator& plugin = *arguments.op->plugin;
  for (int64_t done = 0; done < arguments.count; done += kStretch) {
    for (size_t p = 0, slot = 0; p < params.size(); ++p) {
      if (params[p].is_tensor()) columns[p] = arguments.data[slot++] + done * sizeof(float);
    }
    plugin.formula(plugin.user, columns, std::min(kStretch, arguments.count - done));
  }
}

}  // namespace

Loop LoopOf(const Operator& op, Isa isa, DType dtype) {
  if (op.plugin != nullptr) return &PluginLoop;
  if (dtype == kInt64) return FindIntegerLoop(op.formula_key);
  if (op.promotion == Promotion::kNone) return OptimizerLoopsFor(isa)(op.formula_key, dtype);
  if (const Loop on_bits = SignLoopsFor(isa)(op.formula_key, dtype)) return on_bits;
  const Loop own = ElementwiseLoopsFor(isa)(op.formula_key, dtype);  // Float64 may have none.
  return own != nullptr ? own : ElementwiseLoopsFor(Isa::kBaseline)(op.formula_key, dtype);
}

}  // namespace opsnn::cpu
