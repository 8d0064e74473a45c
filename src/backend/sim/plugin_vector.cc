#include "backend/sim/plugin_vector.h"

#include <cmath>

#include "backend/cpu/convert.h"
#include "engine/streams.h"
#include "math/element.h"

namespace opsnn::sim {
namespace {

constexpr int64_t kPluginStretch = 512;

cpu::Run<std::byte> AsFloatRun(float* values) {
  return {reinterpret_cast<std::byte*>(values), kFloat32};
}

std::byte* ElementOfOperand(const Core::Operand& operand, int64_t index) {
  return operand.data + index * SizeOf(operand.dtype);
}

double ReducedPair(opsnnReducer reducer, double total, double x) {
  if (reducer == OPSNN_REDUCE_SUM) return total + x;
  return std::isnan(x) || (reducer == OPSNN_REDUCE_MAX ? x > total : x < total) ? x : total;
}

}  // namespace

void ComputeTile(Core& core, std::span<const opsnnTileOperand> operands, int64_t rows,
                 int64_t columns, opsnnColumnFunction function, void* user) {
  Core::Operand storage[OPSNN_MAX_PLUGIN_PARAMS];
  const std::span local(storage, operands.size());
  for (size_t k = 0; k < operands.size(); ++k) {
    const int64_t counts[] = {rows * columns, columns, rows};
    local[k] = {Inward(operands[k].buffer), k == 0, counts[operands[k].extent]};
  }
  if (!core.Compute(local, rows * columns, FlopsPerElement(core.machine().call))) return;

  const cpu::Loops& loops = cpu::LoopsFor(core.machine().settings.isa);
  alignas(64) float wide[OPSNN_MAX_PLUGIN_PARAMS][kPluginStretch] = {};
  void* stretches[OPSNN_MAX_PLUGIN_PARAMS] = {wide[0]};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kPluginStretch) {
      const int64_t length = std::min(kPluginStretch, columns - column);
      const int64_t firsts[] = {row * columns + column, column, row};
      for (size_t k = 1; k < operands.size(); ++k) {
        const opsnnExtent extent = operands[k].extent;
        const int64_t stride = extent == OPSNN_ONE_COLUMN ? 0 : 1;
        cpu::Convert(loops, {ElementOfOperand(local[k], firsts[extent]), local[k].dtype, stride},
                     AsFloatRun(wide[k]), length);
        stretches[k] = wide[k];
      }
      function(user, stretches, length);
      cpu::Convert(loops, {AsFloatRun(wide[0]).data, kFloat32},
                   {ElementOfOperand(local[0], firsts[0]), local[0].dtype}, length);
    }
  }
}

void ReduceTileRows(Core& core, opsnnReducer reducer, const Buffer& result, const Buffer& tile,
                    int64_t rows, int64_t columns, bool accumulates) {
  Core::Operand local[] = {{result, true, rows}, {tile, false}, {result, false, rows}};
  core.Compute(std::span(local, accumulates ? 3 : 2), rows * columns, 1);
  if (!core.machine().with_data) return;

  const cpu::Loops& loops = cpu::LoopsFor(core.machine().settings.isa);
  constexpr double kOfNothing[] = {0, -HUGE_VAL, HUGE_VAL};
  alignas(64) float wide[kPluginStretch];
  for (int64_t row = 0; row < rows; ++row) {
    std::byte* const out = ElementOfOperand(local[0], row);
    double total = accumulates ? LoadElement(local[0].dtype, out) : kOfNothing[reducer];
    for (int64_t column = 0; column < columns; column += kPluginStretch) {
      const int64_t length = std::min(kPluginStretch, columns - column);
      cpu::Convert(loops, {ElementOfOperand(local[1], row * columns + column), local[1].dtype},
                   AsFloatRun(wide), length);
      for (const float x : std::span(wide, length)) total = ReducedPair(reducer, total, x);
    }
    StoreElement(local[0].dtype, out, static_cast<float>(total));
  }
}

}  // namespace opsnn::sim
