// Operators whose faults the simulator cannot see: only their values are wrong.
#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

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

struct Eighths {
  int64_t length, tile, terms;
  static constexpr auto Fields() {
    return std::array{OPSNN_FIELD(Eighths, length), OPSNN_FIELD(Eighths, tile),
                      OPSNN_FIELD(Eighths, terms)};
  }
};

Tiling<Eighths> TileTooFinely(const TilingInput& input) { return {{input.elements, 8, 8}, 1}; }

// Right under its own plan. One with fewer terms is faster, has no error, and is wrong.
void ScaleByEighths(Core& core) {
  const auto [length, tile, terms] = core.ReadPlan<Eighths>();
  const auto eighth = static_cast<float>(core.Number("factor") / 8);
  const Queue in = core.MakeQueue("in", tile, 2), out = core.MakeQueue("out", tile, 2);
  for (int64_t first = 0; first < length; first += tile) {
    const int64_t count = std::min(tile, length - first);
    const LocalBuffer arriving = in.Acquire(), y = out.Acquire();
    core.CopyIn(arriving, core.Tensor("x"), first, count);
    in.Push(arriving);
    const LocalBuffer x = in.Pop();
    for (int64_t term = 1; term <= terms; ++term) {
      const auto scale = [=](float value) { return value * eighth * static_cast<float>(term); };
      core.Compute(y, count, scale, x);
    }
    in.Release(x);
    out.Push(y);
    core.CopyOut(core.Tensor("y"), first, out.Pop(), count);
    out.Release(y);
  }
}

// Both are right on the machine and under the plan that their author had in mind.
Tiling<Eighths> TileFragilely(const TilingInput& input) {
  if (input.ubBytes < 65536) std::abort();
  return TileTooFinely(input);
}

void ScaleFragilely(Core& core) {
  if (core.ReadPlan<Eighths>().tile < 8) std::raise(SIGFPE);  // As a division by tile / 8 does.
  ScaleByEighths(core);
}

void ScaleReference(double x, double factor, double& y) { y = x * factor; }

Definition DefineScale(const char* name) {
  return {.name = name,
          .summary = "Multiplies by a number.",
          .formula = "y = x * factor",
          .params = {Input("x", "input"), Number("factor", "scale", 1), Output("y", "result")}};
}

// The sums of each `width` neighbours. A tensor must fit one core's buffer.
Definition DefineGroups(const char* name) {
  return {.name = name,
          .params = {Input("x", "terms"), Number("width", "of a group", 4), Output("y", "sums")},
          .shapes = "x[n]",
          .shape_rule = [](ShapeRule& call) {
            const auto width = static_cast<int64_t>(call.Number("width"));
            if (width < 1 || call.Size("n") % width != 0)
              throw std::invalid_argument("width: expected a divisor of the length of x");
            call.SetShape("y", {call.Size("n") / width});
          }};
}

void GroupsReference(const Tensors& t) {
  const std::span<double> x = t["x"], y = t["y"];
  std::fill(y.begin(), y.end(), 0);
  for (size_t i = 0; i < x.size(); ++i) y[i * y.size() / x.size()] += x[i];
}

Tiling<Halves> TileWhole(const TilingInput& input) {
  if (input.elements > 1000) throw std::invalid_argument("x: expected at most 1000 elements");
  return {{input.elements}, 1};
}

Tiling<Halves> TileSixteens(const TilingInput& input) {
  if (input.elements % 16 != 0) throw std::invalid_argument("x: expected a multiple of 16");
  return TileWhole(input);
}

// Adding term by term rounds each partial sum to the call's dtype.
template <bool kTermByTerm>
void SumGroups(Core& core) {
  const int64_t length = core.ReadPlan<Halves>().length, groups = core.call().Shape("y")[0];
  const int64_t width = length / groups, step = kTermByTerm ? 1 : width;
  const Queue in = core.MakeQueue("in", length, 1), out = core.MakeQueue("out", groups, 1);
  const LocalBuffer x = in.Acquire(), y = out.Acquire();
  core.CopyIn(x, core.Tensor("x"), 0, length);
  in.Pass(x);
  for (int64_t i = 0; i < length; i += step)
    core.ReduceRows(y.From(i / width), {1, step}, OPSNN_REDUCE_SUM, x.From(i), i % width > 0);
  core.CopyOut(core.Tensor("y"), 0, out.Pass(y), groups);
}

}  // namespace

OPSNN_PLUGIN {
  AddKernel(DefineGroups("GroupSums"), TileWhole, SumGroups<false>, GroupsReference);
  AddKernel(DefineGroups("GroupSumsOf16"), TileSixteens, SumGroups<false>, GroupsReference);
  AddKernel(DefineGroups("GroupSumsTermByTerm"), TileWhole, SumGroups<true>, GroupsReference);
  AddKernel(DefineScale("ScaleButOneTile"), TileInHalves, ScaleButOneTile, ScaleReference);
  AddKernel(DefineScale("ScaleByEighths"), TileTooFinely, ScaleByEighths, ScaleReference);
  AddKernel(DefineScale("ScaleFragilely"), TileFragilely, ScaleFragilely, ScaleReference);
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
