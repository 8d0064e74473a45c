// The norm of a list of tensors: each core sums its squares in float64, and the first adds those.
#include <cmath>

#include "backend/cpu/convert.h"
#include "backend/cpu/steps/loops.h"
#include "backend/sim/movement/kernels.h"
#include "backend/sim/movement/partial_sums.h"
#include "core/shape.h"
#include "engine/lowering.h"

namespace opsnn::sim::movement {
namespace {

// The squares of float64 can leave its range, so a list with such a tensor is summed at each scale.
constexpr double kNormScales[] = {1, 0x1p600, 0x1p-600};

void AddSquares(const Core::Operand& tile, int64_t count, int scales, Isa isa,
                PartialSums::Sums& sums) {
  std::vector<double> terms(RoundUp(count, cpu::kLoopStep));
  auto* const bytes = reinterpret_cast<std::byte*>(terms.data());
  for (int k = 0; k < scales; ++k) {
    cpu::Convert(cpu::LoopsFor(isa), {tile.data, tile.dtype}, {bytes, kFloat64}, count);
    for (double& term : terms) term *= kNormScales[k];
    sums[k] += cpu::StepLoopsFor(isa).sum_of_squares(kFloat64, bytes, std::ssize(terms), false);
  }
}

}  // namespace

TiledKernel GradNormKernel(const TiledCall& given) {
  const auto problem = Lower<GradNormProblem>(given.call);
  TiledKernel kernel{"Each core sums its squares in float64, and the first adds those sums."};
  const int scales =
      std::ranges::count(problem.gradients, kFloat64, &TensorView::dtype) > 0 ? 3 : 1;
  std::vector<Region> regions;
  for (const TensorView& view : problem.gradients) {
    if (view.size == 0) continue;
    Axes<1> axes;
    for (int k = view.rank - 1; k >= 0; --k) axes.Add(view.dims[k], {StepOf(view, k)});
    axes.SortBy(0);
    axes.Merge();
    regions.push_back({{{kernel.Add(ArgumentOf(given.call, view, {axes}))}}, 3.0 * scales});
  }
  const int norm = kernel.Add("norm", GlobalTensor::Role::kOutput, problem.norm, {PlainAxis(1, 1)});
  const PartialSums squares(kernel, 1, given.profile);

  const auto sum = [=, isa = given.settings.isa](Core& core, const TileGrid& grid) {
    PartialSums::Sums sums{};
    MapTiles(core, grid, [&](const Tile& tile, std::span<const Core::Operand> lanes) {
      AddSquares(lanes[0], tile.box.count(), scales, isa, sums);
    });
    squares.Store(core, grid, {&sums, 1});
  };
  const auto merge = [=](Core& core, const TileGrid& grid) {
    if (core.index() > 0) return;
    const PartialSums::Sums sums = squares.Total(core, grid, 0, grid.cores());
    const int k = scales == 1 ? 0 : sums[0] < 0x1p-900 ? 1 : std::isinf(sums[0]) ? 2 : 0;
    StoreNumber(core, 0, norm, std::sqrt(sums[k]) / kNormScales[k]);
  };
  kernel.stages.push_back({"sum", std::move(regions), sum, squares});
  kernel.stages.push_back({"merge", {{{{norm, true}}}}, merge, squares, true});
  return kernel;
}

}  // namespace opsnn::sim::movement
