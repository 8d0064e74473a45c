// Grid sampling and its gradients, a tile of points at a time.
#include "backend/cpu/convolution/image_task.h"
#include "backend/cpu/resampling/kernels.h"
#include "backend/cpu/resampling/sampling_loops.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr int kChannels = ImageBlock::kChannels;
constexpr int64_t kTileElements = 4096, kTilePoints = 1024;
// With fewer, scalar loads cost less than making the channels neighbours.
constexpr int64_t kLeastChannels = 8;
// A multiple of every vector's lanes, so that no cut changes which channels are summed in vectors.
constexpr int64_t kPanelChannels = 16;

class SamplingTask final : public ImageTask {
 public:
  SamplingTask(const Call& call, const Settings& settings) : ImageTask(call, settings) {
    const SamplingProblem problem = Lower<SamplingProblem>(call);
    if (problem.values.size == 0) return;
    axes_ = problem.x.rank - 2;
    const ImageBlock x = ImageBlock::ShapeOfPlanes(problem.x, axes_);
    const ImageBlock values = ImageBlock::ShapeOfPlanes(problem.values, axes_);
    const auto is_wide = [](const TensorView* view) { return view && view->dtype == kFloat64; };
    const bool wide = std::ranges::any_of(
        std::array{&problem.x, &problem.grid, &problem.values, problem.dx, problem.dgrid}, is_wide);
    dtype_ = wide ? kFloat64 : kFloat32;
    kernels_ = wide ? SamplingLoopsFor(settings.isa).fp64 : SamplingLoopsFor(settings.isa).fp32;
    const int64_t channels = x.channels();
    const bool reads_most = 4 * problem.values.size >= problem.x.size;
    by_vectors_ =
        channels >= std::max<int64_t>(kLeastChannels, kernels_.lanes) &&
        (reads_most || x.strides[kChannels] == 1 || x.dtype != dtype_ || !x.HasEvenPixels());

    const int64_t points =
        std::clamp<int64_t>(kTileElements / channels, kPointsTogether, kTilePoints);
    tiles_ = BlockGrid::InRows({values.sizes[0], values.sizes[1], values.sizes[2], values.sizes[3]},
                               points);
    tiles_.steps[0] = 1;
    const int64_t channel_bytes = RoundUp(VolumeOf(tiles_.steps) * SizeOf(dtype_), kCacheLine);
    const int64_t work = 4 * problem.values.size;
    if (!problem.backward || HasSlopes(problem)) {
      x_ = StageUnlessReady(x);
      by_tile_ = SplitUnits(tiles_.count(), work, team_);
    }
    if (problem.dx != nullptr) {
      dx_ = StageUnlessReady(ImageBlock::ShapeOfPlanes(*problem.dx, axes_));
      // Every panel finds the taps again, so there are only enough to share out evenly.
      const int64_t panels = team_ / std::gcd<int64_t>(x.sizes[0], team_);
      const int64_t step = RoundUp(CeilDiv(channels, panels), by_vectors_ ? kPanelChannels : 1);
      panels_ = ChannelBlocks(problem.x, step, axes_);
      by_panel_ = SplitUnits(panels_.count(), work, team_);
    }
    grid_bytes_ = axes_ * channel_bytes;
    own_bytes_ = 2 * grid_bytes_ + channels * channel_bytes;
    own_at_ = TakeRoom(own_bytes_ * std::max(by_tile_.parts, by_panel_.parts));
  }

  double Flops(const Call& call) const override {
    const SamplingProblem problem = Lower<SamplingProblem>(call);
    const int taps = problem.rule.interpolation == Interpolation::kCubic    ? 16
                     : problem.rule.interpolation == Interpolation::kLinear ? 1 << axes_
                                                                            : 0;
    const int passes = problem.backward ? (problem.dx != nullptr) + HasSlopes(problem) : 1;
    return 2.0 * taps * passes * problem.values.size;
  }

 private:
  bool IsReady(const ImageBlock& block) const {
    return block.dtype == dtype_ && block.HasEvenPixels() &&
           (!by_vectors_ || block.strides[kChannels] == 1);
  }

  Staging StageUnlessReady(const ImageBlock& block) {
    return IsReady(block) ? Staging{}
                          : Stage(block, dtype_, by_vectors_ || block.strides[kChannels] == 1);
  }

  static bool HasSlopes(const SamplingProblem& problem) {
    return problem.dgrid != nullptr && problem.rule.interpolation != Interpolation::kNearest;
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const SamplingProblem problem = Lower<SamplingProblem>(call);
    const int axes = problem.x.rank - 2;
    if (problem.dgrid != nullptr && by_tile_.units == 0)
      Clear(ImageBlock::OfPoints(*problem.dgrid));
    const auto own = [&](int part) { return scratch + own_at_ + part * own_bytes_; };
    if (by_tile_.units > 0) {
      const ImageBlock x = Fetch(x_, ImageBlock::OfPlanes(problem.x, axes), scratch);
      InParallel(by_tile_, [&](int part, int64_t first, int64_t end) {
        for (int64_t tile = first; tile < end; ++tile) {
          RunTile(problem, problem.backward ? kernels_.differentiate : kernels_.sample, x,
                  tiles_[tile], {0, x.channels()}, own(part));
        }
      });
    }
    if (problem.dx == nullptr) return;
    const ImageBlock dx = ImageBlock::OfPlanes(*problem.dx, axes);
    if (by_panel_.units == 0) return Clear(dx);
    // A point may reach any pixel, so a unit owns whole planes, and takes all their points in
    // order.
    const ImageBlock sums = dx_.Of(dx, scratch);
    const int64_t per_image = tiles_.count() / dx.sizes[0];
    const BlockCopier copier(settings_.isa);
    InParallel(by_panel_, [&](int part, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit) {
        const Region panel = panels_[unit];
        copier.Clear(sums.Planes(panel[0], panel[3]));
        for (int64_t tile = 0; tile < per_image; ++tile) {
          RunTile(problem, kernels_.spread, sums, tiles_[panel[0].first * per_image + tile],
                  panel[3], own(part));
        }
      }
    });
    Copy(dx, sums);
  }

  void RunTile(const SamplingProblem& problem, void (*loop)(const SamplingBlock&),
               const ImageBlock& images, const Region& tile, Interval channels,
               std::byte* own) const {
    const BlockCopier copier(settings_.isa);
    const auto points_of = [&](const TensorView& view) {
      return ImageBlock::OfPoints(view).Part(tile, {}, {0, axes_});
    };
    const auto dense = [&](const ImageBlock& block, std::byte* room) {
      return block.IsDense(dtype_, true) ? block : block.Dense(room, dtype_, true);
    };
    const auto copy = [&](const ImageBlock& to, const ImageBlock& from) {
      if (to.data != from.data) copier.Copy(to, from);
    };
    const ImageBlock given_grid = points_of(problem.grid), grid = dense(given_grid, own);
    const ImageBlock given = ImageBlock::OfPlanes(problem.values, axes_).Part(tile, {}, channels);
    const ImageBlock values = IsReady(given)
                                  ? given
                                  : given.Dense(own + 2 * grid_bytes_, dtype_,
                                                by_vectors_ || given.strides[kChannels] == 1);
    copy(grid, given_grid);
    if (problem.backward) copy(values, given);

    const auto size = [&](int axis) { return static_cast<int32_t>(images.sizes[axis]); };
    const auto steps = [&](const ImageBlock& block) {
      return ChannelSteps{block.PixelStride() * SizeOf(dtype_),
                          block.strides[kChannels] * SizeOf(dtype_)};
    };
    SamplingBlock block = {.rule = problem.rule,
                           .axes = axes_,
                           .sizes = {size(3), size(2), size(1)},
                           .points = VolumeOf(tile),
                           .channels = channels.count,
                           .grid = grid.data,
                           .image = images.Planes(tile[0], channels).data,
                           .values = values.data,
                           .in_image = steps(images),
                           .in_values = steps(values),
                           .by_vectors = by_vectors_};
    if (loop == kernels_.differentiate) {
      const ImageBlock dgrid = points_of(*problem.dgrid), slopes = dense(dgrid, own + grid_bytes_);
      block.dgrid = slopes.data;
      loop(block);
      return copy(dgrid, slopes);
    }
    loop(block);
    if (!problem.backward) copy(given, values);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = by_panel_.units > 0 ? by_panel_ : by_tile_};
    description.plan.Add("tilePoints", VolumeOf(tiles_.steps));
    description.notes.emplace_back(by_vectors_
                                       ? "A tile of points has a channel in each lane."
                                       : "A tile of points takes three channels at a time.");
    if (by_panel_.units > 0) description.notes.emplace_back("A unit of dx is some whole planes.");
    return description;
  }

  int axes_ = 2;
  DType dtype_ = kFloat32;
  SamplingKernels kernels_ = {};
  bool by_vectors_ = false;
  Staging x_, dx_;
  BlockGrid tiles_ = {{}, {1, 1, 1, 1}}, panels_ = tiles_;
  EvenSplit by_tile_, by_panel_;
  // A thread has room for a tile's grid, its gradient and its values.
  int64_t grid_bytes_ = 0, own_bytes_ = 0, own_at_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanSampling(const Call& call, const Settings& settings, Device& device) {
  return Plan<SamplingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
