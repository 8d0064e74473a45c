// The gradient of max pooling, and unpooling.
#include <atomic>

#include "backend/cpu/convolution/index_scatter.h"
#include "backend/cpu/convolution/kernels.h"
#include "backend/cpu/convolution/tile_pooler.h"
#include "backend/cpu/movement/index_loops.h"
#include "backend/cpu/task.h"
#include "engine/indexing.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

using Kind = PoolingProblem::Kind;

bool Overlaps(const PoolAxis& axis) {
  if (axis.positions <= 1) return false;
  if (axis.rule == PoolAxis::Rule::kAdaptive) return axis.pixels % axis.positions != 0;
  return axis.window.extent() > axis.window.stride;
}

// An index may point anywhere in its plane, so a unit owns whole planes.
class UnpoolingTask final : public CpuTask {
 public:
  UnpoolingTask(const Call& call, const Settings& settings)
      : UnpoolingTask(call, settings, Lower<UnpoolingProblem>(call)) {}

  double Flops(const Call& call) const override { return Lower<UnpoolingProblem>(call).dy.size; }

 private:
  UnpoolingTask(const Call& call, const Settings& settings, const UnpoolingProblem& problem)
      : CpuTask(call, settings),
        dtype_(ArithmeticOf(problem.dy, problem.dx)),
        pooler_({.kind = Kind::kMax,
                 .axes = problem.axes,
                 .from = problem.x,
                 .to = problem.dy,
                 .depth = problem.depth},
                ArithmeticOf(problem.x, problem.x), settings.isa, false) {
    const TensorView& dx = problem.dx;
    if (dx.size == 0) return;
    const ImageBlock shape = ImageBlock::ShapeOfPlanes(dx, problem.pixel_axes());
    const int64_t pixels = shape.Rows() / shape.sizes[0];
    planar_ = IsPlanar(dx, problem.pixel_axes());
    sums_in_place_ = dx.dtype == dtype_ && shape.HasEvenPixels();
    puts_first_ = IsHalf(dx.dtype) && problem.dy.dtype == dx.dtype && problem.indices != nullptr &&
                  shape.HasEvenPixels() &&
                  (problem.replaces ||
                   std::ranges::none_of(WithDepth(problem.depth, problem.axes), Overlaps));
    // Planes that stay in the cache, but whole lines of them, and whole vectors to find maxima in.
    const int64_t least = problem.indices == nullptr ? 16 : planar_ ? 1 : 32;
    // Given indices need no vectors, and narrow panels of channels-last pixels read memory in
    // scraps.
    const int64_t most =
        problem.indices != nullptr ? std::max<int64_t>(pooler_.panel(), 64) : pooler_.panel();
    const int64_t step =
        (sums_in_place_ || puts_first_) && !planar_ ? most : std::max(least, 8192 / pixels);
    panels_ = ChannelBlocks(dx, std::min(step, most), problem.pixel_axes());
    tiles_ = pooler_.tiles();
    if (problem.indices != nullptr) {
      const int64_t converted = std::max<int64_t>(kConvertedElements / panels_.steps[3], 64);
      tiles_ = BlockGrid::InRows(tiles_.sizes, problem.dy.dtype == dtype_ ? INT64_MAX : converted);
    }
    split_ = SplitUnits(panels_.count(), dx.size + problem.dy.size, team_);
    own_.Take(problem.indices == nullptr ? pooler_.own_bytes() : 0);
    const int64_t pixel_bytes = panels_.steps[3] * SizeOf(dtype_);
    gradients_at_ =
        own_.Take(problem.dy.dtype == dtype_ ? 0 : VolumeOf(tiles_.steps) * pixel_bytes);
    sums_at_ = own_.Take(sums_in_place_ ? 0 : pixels * pixel_bytes);
    scratch_bytes_ = split_.parts * own_.bytes();
  }

  void Compute(const Call& call, std::byte* scratch) override {
    if (split_.units == 0) return;
    const UnpoolingProblem problem = Lower<UnpoolingProblem>(call);
    if (problem.indices != nullptr) CheckIndices(problem);
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit) {
        UnpoolUnit(problem, panels_[unit], scratch + part * own_.bytes());
      }
    });
  }

  void CheckIndices(const UnpoolingProblem& problem) const {
    const TensorView& indices = *problem.indices;
    const VolumeAxes axes = WithDepth(problem.depth, problem.axes);
    const int64_t least = CanMiss(problem.depth, problem.axes) ? -1 : 0;
    const int64_t most = axes[0].pixels * axes[1].pixels * axes[2].pixels - 1;
    Axes<1> walk;
    for (int axis = 0; axis < indices.rank; ++axis) {
      walk.Add(indices.dims[axis], {indices.strides[axis]});
    }
    walk.SortBy(0);
    walk.Merge();
    const int64_t stride = walk[0].strides[0];
    const auto in_range = IndexLoopsFor(settings_.isa).in_range;
    std::atomic<bool> found = false;
    InParallel({indices.size, split_.parts}, [&](int /*part*/, int64_t first, int64_t end) {
      walk.ForEachRun(first, end - first, [&](const Axes<1>::Offsets& at, int64_t, int64_t length) {
        if (in_range({ElementAt(indices, at[0]), indices.dtype, stride}, length, most + 1)) return;
        for (int64_t i = 0; i < length; ++i) {
          const int64_t index = LoadInteger(indices.dtype, ElementAt(indices, at[0] + i * stride));
          if (index < least || index > most) found = true;
        }
      });
    });
    if (found) RefuseIndex("indices", indices, least, most + 1);
  }

  void UnpoolUnit(const UnpoolingProblem& problem, const Region& panel, std::byte* own) const {
    const BlockCopier& copier = pooler_.stager();
    const auto all = [&](const TensorView& view) {
      return ImageBlock::OfPlanes(view, problem.pixel_axes());
    };
    const auto part = [&](const TensorView& view, const Region& region) {
      return all(view).Part(InImage(region, panel[0]), {}, panel[3]);
    };
    const ImageBlock dx = all(problem.dx).Planes(panel[0], panel[3]);
    if (puts_first_) {
      const auto whole = [&](const TensorView& view) {
        return all(view).Planes(panel[0], panel[3]);
      };
      IndexScatter scatter(copier, dx);
      const bool met = scatter.Put(whole(problem.dy), whole(*problem.indices));
      if (!met || problem.replaces) return scatter.Finish();
    }
    const ImageBlock sums = sums_in_place_ ? dx : dx.Dense(own + sums_at_, dtype_, !planar_);
    IndexScatter scatter(copier, sums);
    for (int64_t t = 0; t < tiles_.count(); ++t) {
      const Region tile = tiles_[t];
      const ImageBlock dy = part(problem.dy, tile);
      const ImageBlock gradients = dy.dtype == dtype_ ? dy : dy.Packed(own + gradients_at_, dtype_);
      if (dy.dtype != dtype_) copier.Copy(gradients, dy);
      const ImageBlock indices = problem.indices != nullptr
                                     ? part(*problem.indices, tile)
                                     : pooler_.index_stager().Room(dy, pooler_.IndexRoom(own));
      if (problem.indices == nullptr) {
        pooler_.Pool(all(problem.x).Planes(panel[0], panel[3]), tile,
                     pooler_.stager().Room(dy, pooler_.ResultRoom(own)), &indices, own);
      }
      if (problem.replaces) {
        scatter.Put(gradients, indices);
      } else {
        scatter.Add(gradients, indices);
      }
    }
    scatter.Finish();
    if (!sums_in_place_) copier.Copy(dx, sums);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("batchBlocks", panels_.CountAlong(0))
        .Add("channelBlocks", panels_.CountAlong(3))
        .Add("tileChannels", panels_.steps[3]);
    description.notes.emplace_back(sums_in_place_
                                       ? "A unit is a few whole planes, summed in the output."
                                       : "A unit is a few whole planes, summed in the workspace.");
    return description;
  }

  static constexpr int64_t kConvertedElements = 4096;

  const DType dtype_;
  const TilePooler pooler_;
  BlockGrid panels_ = {{}, {1, 1, 1, 1}}, tiles_ = panels_;
  EvenSplit split_;
  bool sums_in_place_ = true, planar_ = true;
  // Windows that lie apart give each pixel one term, so 16-bit ones need no wider sums. A unit that
  // finds two equal indices all the same starts again with those.
  bool puts_first_ = false;
  ScratchLayout own_;  // The pooler's comes first.
  int64_t gradients_at_ = 0, sums_at_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanUnpooling(const Call& call, const Settings& settings, Device& device) {
  return Plan<UnpoolingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
