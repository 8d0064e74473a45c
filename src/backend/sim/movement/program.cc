// A pointwise program, tile by tile. The copies do all broadcasting and transposing.
#include "backend/cpu/programs/runner.h"
#include "backend/sim/movement/kernels.h"
#include "core/text.h"
#include "engine/fused.h"

namespace opsnn::sim::movement {

TiledKernel ProgramKernel(const TiledCall& given) {
  const PointwiseProgram& program = *given.call.op->program;
  const std::span<const TensorView> views = ProgramTensors(given.call);
  const size_t inputs = program.input_count;
  const TensorView& model = views[inputs];
  std::string steps;
  for (const PointwiseProgram::Step& step : program.steps) {
    steps += Concat(steps.empty() ? "" : ", ", step.op->name);
  }
  TiledKernel kernel{Concat("One pass applies these to each element: ", steps, ".")};
  if (model.size == 0) return kernel;

  Axes<kMaxProgramTensors> axes;
  for (int axis = model.rank - 1; axis >= 0; --axis) {
    Axes<kMaxProgramTensors>::Offsets strides{};
    for (size_t t = 0; t < views.size(); ++t) strides[t] = StepOf(views[t], axis);
    axes.Add(model.dims[axis], strides);
  }
  axes.SortBy(inputs);
  axes.Merge();

  Region region{.flops = std::max<double>(FlopsOf(program), 1)};
  std::vector<cpu::ProgramLane> lanes;
  for (size_t t = 0; t < views.size(); ++t) {
    region.lanes.push_back(
        {kernel.Add(ArgumentOf(given.call, views[t], Separate(axes, t))), t >= inputs});
    lanes.push_back({views[t].dtype, 1});
  }
  kernel.flops = static_cast<double>(model.size) * FlopsOf(program);
  const auto runner = given.with_data
                          ? std::make_shared<cpu::ProgramRunner>(program, lanes, given.settings.isa)
                          : nullptr;
  kernel.Map("program", {region}, [runner](const Tile& tile, std::span<const Core::Operand> all) {
    cpu::ProgramRows rows[kMaxProgramTensors];
    for (size_t t = 0; t < all.size(); ++t) rows[t] = {all[t].data, 0};
    runner->Run({rows, all.size()}, 1, tile.box.count());
  });
  return kernel;
}

}  // namespace opsnn::sim::movement
