// Operators whose faults the simulator cannot see: only their values are wrong.
#include <algorithm>
#include <array>

#include "opsnn/author.hpp"

using namespace opsnn::author;

namespace {

constexpr int64_t kTile = 32;

struct Halves {
  int64_t length;
  static constexpr auto Fields() { return std::array{OPSNN_FIELD(Halves, length)}; }
};

Tiling<Halves> TileInHalves(const TilingInput& input) { return {{input.elements}, 2}; }

// Core 1 forgets the factor in its third tile.
void ScaleButOneTile(Core& core) {
  const int64_t length = core.ReadPlan<Halves>().length;
  const int64_t start = core.index() * length / 2, end = (core.index() + 1) * length / 2;
  const Queue in = core.MakeQueue("in", kTile, 2), out = core.MakeQueue("out", kTile, 2);
  for (int64_t first = start; first < end; first += kTile) {
    const int64_t count = std::min(kTile, end - first);
    const bool forgets = core.index() == 1 && first == start + 2 * kTile;
    const auto factor = static_cast<float>(forgets ? 1 : core.Number("factor"));
    const auto scale = [factor](float x) { return x * factor; };
    const LocalBuffer x = in.Acquire(), y = out.Acquire();
    core.CopyIn(x, core.Tensor("x"), first, count);
    in.Push(x);
    core.Compute(y, count, scale, in.Pop());
    in.Release(x);
    out.Push(y);
    core.CopyOut(core.Tensor("y"), first, out.Pop(), count);
    out.Release(y);
  }
}

void ScaleReference(double x, double factor, double& y) { y = x * factor; }

Definition DefineScale(const char* name) {
  return {.name = name,
          .summary = "Multiplies by a number.",
          .formula = "y = x * factor",
          .params = {Input("x", "input"), Number("factor", "scale", 1), Output("y", "result")}};
}

}  // namespace

OPSNN_PLUGIN {
  AddKernel(DefineScale("ScaleButOneTile"), TileInHalves, ScaleButOneTile, ScaleReference);
  AddFormula(
      DefineScale("ScaleRightly"), [](float x, float factor, float& y) { y = x * factor; },
      ScaleReference);
  AddFormula(
      DefineScale("ScaleByDefault"), [](float x, float /*factor*/, float& y) { y = x; },
      ScaleReference);
  AddFormula(
      DefineScale("ScaleRoughly"),
      [](float x, float factor, float& y) { y = x * factor * 1.00001F; }, ScaleReference);
}
