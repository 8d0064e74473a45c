// Pooling, a tile of results at a time.
#include "backend/cpu/convolution/kernels.h"
#include "backend/cpu/convolution/tile_pooler.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

using Kind = PoolingProblem::Kind;

// Averages again, in a wider type, the windows of a tile whose results are not finite.
void MendAverages(const PoolingProblem& problem, const Region& tile, Interval channels) {
  const auto at = [&](const TensorView& view, int64_t channel, int64_t row, int64_t column) {
    const int rank = view.rank;
    return ElementAt(view, (rank == 4 ? tile[0].first * StepOf(view, 0) : 0) +
                               channel * StepOf(view, rank - 3) + row * StepOf(view, rank - 2) +
                               column * StepOf(view, rank - 1));
  };
  const auto average = [&](int64_t channel, int64_t i, int64_t j) {
    const auto& [down, across] = problem.axes;
    const Interval rows = down.PixelsOf(i), columns = across.PixelsOf(j);
    long double sum = 0;
    for (int64_t row = rows.first; row < rows.first + rows.count; ++row) {
      for (int64_t column = columns.first; column < columns.first + columns.count; ++column) {
        sum += LoadElement(problem.from.dtype, at(problem.from, channel, row, column));
      }
    }
    if (problem.divisor != 0) return sum / problem.divisor;
    return sum / down.CountOf(i, problem.counts_padding) /
           across.CountOf(j, problem.counts_padding);
  };
  for (int64_t channel = channels.first; channel < channels.first + channels.count; ++channel) {
    for (int64_t i = tile[2].first; i < tile[2].first + tile[2].count; ++i) {
      for (int64_t j = tile[3].first; j < tile[3].first + tile[3].count; ++j) {
        std::byte* const result = at(problem.to, channel, i, j);
        if (std::isfinite(LoadElement(problem.to.dtype, result))) continue;
        StoreElement(problem.to.dtype, result, static_cast<double>(average(channel, i, j)));
      }
    }
  }
}

class PoolingTask final : public CpuTask {
 public:
  PoolingTask(const Call& call, const Settings& settings)
      : PoolingTask(call, settings, Lower<PoolingProblem>(call)) {}

  double Flops(const Call& call) const override {
    const PoolingProblem problem = Lower<PoolingProblem>(call);
    const auto& [rows, columns] = problem.axes;
    if (rows.rule == PoolAxis::Rule::kAdaptive) return std::max(problem.from.size, problem.to.size);
    const TensorView& pooled = problem.kind == Kind::kAverageBackward ? problem.from : problem.to;
    return static_cast<double>(pooled.size) * rows.window.size * columns.window.size *
           (problem.depth ? problem.depth->window.size : 1);
  }

 private:
  PoolingTask(const Call& call, const Settings& settings, const PoolingProblem& problem)
      : CpuTask(call, settings),
        pooler_(problem, ArithmeticOf(problem.from, problem.to), settings.isa, true),
        panels_(ChannelBlocks(problem.to, pooler_.panel(), problem.pixel_axes())),
        split_(SplitUnits(problem.to.size > 0 ? panels_.count() * pooler_.tiles().count() : 0,
                          problem.from.size + problem.to.size, team_)) {
    if (split_.units > 0) scratch_bytes_ = split_.parts * pooler_.own_bytes();
  }

  void Compute(const Call& call, std::byte* scratch) override {
    if (split_.units == 0) return;
    const PoolingProblem problem = Lower<PoolingProblem>(call);
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit) {
        PoolUnit(problem, unit, scratch + part * pooler_.own_bytes());
      }
    });
  }

  void PoolUnit(const PoolingProblem& problem, int64_t unit, std::byte* own) const {
    const Stager &stager = pooler_.stager(), &index_stager = pooler_.index_stager();
    const int64_t tiles = pooler_.tiles().count();
    const Region panel = panels_[unit / tiles],
                 tile = InImage(pooler_.tiles()[unit % tiles], panel[0]);
    const auto all = [&](const TensorView& view) {
      return ImageBlock::OfPlanes(view, problem.pixel_axes());
    };
    const auto whole = [&](const TensorView& view) { return all(view).Planes(panel[0], panel[3]); };
    const ImageBlock to = all(problem.to).Part(tile, {}, panel[3]);
    if (problem.from.size == 0) return stager.Clear(to);
    if (problem.cleared != nullptr && unit % tiles == 0) stager.Clear(whole(*problem.cleared));

    const ImageBlock results = stager.ToWrite(to, pooler_.ResultRoom(own));
    if (problem.indices == nullptr) {
      pooler_.Pool(whole(problem.from), tile, results, nullptr, own);
    } else {
      const ImageBlock indices = all(*problem.indices).Part(tile, {}, panel[3]);
      const ImageBlock found = index_stager.ToWrite(indices, pooler_.IndexRoom(own));
      pooler_.Pool(whole(problem.from), tile, results, &found, own);
      index_stager.Finish(indices, found);
    }
    stager.Finish(to, results);
    if (problem.kind == Kind::kAverage && FloatMode::TakeOverflow())
      MendAverages(problem, tile, panel[3]);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("batchBlocks", panels_.CountAlong(0))
        .Add("channelBlocks", panels_.CountAlong(3))
        .Add("spaceBlocks", pooler_.tiles().count())
        .Add("tileChannels", pooler_.panel())
        .Add("tilePixels", VolumeOf(pooler_.tiles().steps));
    description.notes.emplace_back("A unit is one tile of one image, with a channel in each lane.");
    return description;
  }

  const TilePooler pooler_;
  const BlockGrid panels_;
  const EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanPooling(const Call& call, const Settings& settings, Device& device) {
  return Plan<PoolingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
