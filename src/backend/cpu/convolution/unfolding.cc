// Im2col as an operator of its own.
#include "backend/cpu/convolution/kernels.h"
#include "backend/cpu/convolution/planes.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr int kChannels = ImageBlock::kChannels;

// A copy for each tap, of the positions where it lies inside the image.
class UnfoldingTask final : public CpuTask {
 public:
  UnfoldingTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const UnfoldingProblem problem = Lower<UnfoldingProblem>(call);
    if (problem.out.size == 0) return;
    const auto& [rows, columns] = problem.axes;
    const int64_t step = std::max<int64_t>(8192 / (rows.positions * columns.positions), 1);
    panels_ = ChannelBlocks(problem.x, IsPlanar(problem.x) ? step : std::max<int64_t>(step, 16));
    split_ = SplitUnits(panels_.count() * rows.window.size * columns.window.size, problem.out.size,
                        team_);
  }

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const UnfoldingProblem problem = Lower<UnfoldingProblem>(call);
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit) UnfoldUnit(problem, unit);
    });
  }

  void UnfoldUnit(const UnfoldingProblem& problem, int64_t unit) const {
    const BlockCopier copier(settings_.isa);
    const PoolAxis &rows = problem.axes[0], &columns = problem.axes[1];
    const int64_t taps = rows.window.size * columns.window.size, tap = unit % taps;
    const Region panel = panels_[unit / taps];

    // The output's last two axes are those of a plane: a row for each channel and tap.
    const ImageBlock out = ImageBlock::OfPlanes(problem.out);
    const int64_t per_image = out.strides[kChannels], per_row = out.strides[2];
    const int64_t per_position = out.strides[3];
    const ImageBlock to = {
        out.At(panel[0].first * per_image + (panel[3].first * taps + tap) * per_row),
        out.dtype,
        {1, 1, rows.positions, columns.positions, 1, panel[3].count},
        {0, 0, columns.positions * per_position, per_position, 0, taps * per_row}};
    if (rows.window.padding > 0 || columns.window.padding > 0) copier.Clear(to);

    const auto along = [](const PoolAxis& axis, int64_t which, const auto& visit) {
      axis.window.ForEachStretch({0, axis.positions}, {which, 1}, axis.pixels, visit);
    };
    along(rows, tap / columns.window.size, [&](const Stretch& down) {
      along(columns, tap % columns.window.size, [&](const Stretch& across) {
        ImageBlock from = ImageBlock::OfPlanes(problem.x).Part(
            {panel[0], {}, {down.source}, {across.source}}, {}, panel[3]);
        if (down.positions > 1) from.strides[2] *= down.source_per_position;
        if (across.positions > 1) from.strides[3] *= across.source_per_position;
        const Region inside = {
            {{}, {}, {down.position, down.positions}, {across.position, across.positions}}};
        copier.Copy(to.Part(inside, {}, {0, panel[3].count}), from);
      });
    });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("batchBlocks", panels_.CountAlong(0))
        .Add("channelBlocks", panels_.CountAlong(3))
        .Add("tileChannels", panels_.steps[3]);
    description.notes.emplace_back("A unit copies what one tap reads in a few channels.");
    return description;
  }

  BlockGrid panels_ = {{}, {1, 1, 1, 1}};
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanUnfolding(const Call& call, const Settings& settings, Device& device) {
  return Plan<UnfoldingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
