// Kernels in which an element's row-major number matters, and no other element does.
#include "backend/cpu/movement/values.h"

#include <climits>

#include "backend/sim/movement/kernels.h"
#include "core/shape.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::sim::movement {
namespace {

// Philox has ten rounds of two wide products and four more operations, and gives four words.
constexpr double kFlopsPerWord = 20;

double FlopsToGenerate(const GenerateProblem& problem) {
  using Problem = GenerateProblem;
  const auto& values = problem.values;
  const double draw = kFlopsPerWord * (problem.out.dtype == kFloat64 ? 2 : 1);
  if (std::holds_alternative<Problem::Uniform>(values)) return draw + 5;
  if (std::holds_alternative<Problem::Gaussian>(values)) return draw + 30;
  if (std::holds_alternative<Problem::Exponential>(values)) return draw + 25;
  if (std::holds_alternative<Problem::Integers>(values)) return 2 * kFlopsPerWord + 5;
  if (std::holds_alternative<Problem::Bits>(values)) return CHAR_BIT * (kFlopsPerWord + 2);
  return 3;
}

template <class Problem>
TiledKernel Generating(const TiledCall& given, const Problem& problem, const TensorView& out,
                       double flops) {
  TiledKernel kernel{"A value follows from its number, so the plan changes none."};
  if (out.size == 0) return kernel;
  const int tensor = kernel.Add(ArgumentOf(given.call, out, {RowMajorAxis(out)}));
  kernel.Map("generate", {{{{tensor, true}}, flops}},
             [problem, given](const Tile& tile, std::span<const Core::Operand> lanes) {
               cpu::MakeValues(
                   problem, given.settings,
                   {tile.span(0).first, tile.span(0).count, {lanes[0].data, lanes[0].dtype}});
             });
  return kernel;
}

}  // namespace

TiledKernel GenerateKernel(const TiledCall& given) {
  const auto problem = Lower<GenerateProblem>(given.call);
  return Generating(given, problem, problem.out, FlopsToGenerate(problem));
}

TiledKernel KeepMaskKernel(const TiledCall& given) {
  const auto problem = Lower<KeepMaskProblem>(given.call);
  return Generating(given, problem, problem.mask, kFlopsPerWord / 4 + 3);
}

TiledKernel SpacingKernel(const TiledCall& given) {
  const auto problem = Lower<SpacingProblem>(given.call);
  return Generating(given, problem, problem.out, problem.base ? 40 : 3);
}

TiledKernel DropoutKernel(const TiledCall& given) {
  const auto problem = Lower<DropoutProblem>(given.call);
  TiledKernel kernel{"A byte of the mask serves eight elements, so tiles are cut at such groups."};
  if (problem.x.size == 0) return kernel;
  const auto add = [&](const TensorView& view) {
    return kernel.Add(ArgumentOf(given.call, view, {RowMajorAxis(view)}));
  };
  const Region region{
      {{add(problem.out), true}, {add(problem.x)}, {add(problem.mask), false, CHAR_BIT}},
      3,
      CHAR_BIT};
  kernel.Map(
      "dropout", {region},
      [scale = problem.scale, given](const Tile& tile, std::span<const Core::Operand> lanes) {
        cpu::Drop({lanes[1].data, lanes[1].dtype}, lanes[2].data, scale,
                  {lanes[0].data, lanes[0].dtype}, tile.box.count(), given.settings);
      });
  return kernel;
}

TiledKernel RangeCheckKernel(const TiledCall& given) {
  const auto problem = Lower<RangeCheckProblem>(given.call);
  TiledKernel kernel{"A core stops the call at an element that is out of range."};
  const int x = kernel.Add(ArgumentOf(given.call, problem.x, {RowMajorAxis(problem.x)}));
  const int one = kernel.Add(ArgumentOf(given.call, problem.one, {PlainAxis(1, 1)}));
  const double most = RoundedTo(AtLeastFloat32(problem.x.dtype), problem.most);
  if (problem.x.size > 0) {
    kernel.Map("check", {{{{x}}, 3}}, [=](const Tile& tile, std::span<const Core::Operand> lanes) {
      const DType dtype = lanes[0].dtype;
      for (int64_t k = 0; k < tile.span(0).count; ++k) {
        const double value = LoadElement(dtype, lanes[0].data + k * SizeOf(dtype));
        if (!(value >= 0) || value > most) cpu::RefuseElement(problem, tile.span(0)[k], value);
      }
    });
  }
  kernel.Map("pass", {{{{one, true}}, 1}}, [](const Tile&, std::span<const Core::Operand> lanes) {
    StoreElement(lanes[0].dtype, lanes[0].data, 1);
  });
  kernel.stages.back().tiles_as_before = problem.x.size > 0;
  return kernel;
}

}  // namespace opsnn::sim::movement
