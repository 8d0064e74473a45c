// Pooling runs with a channel in each lane, whatever the layout: windows of any size, stride and
// dilation are then plain loops over pixels. Planar tensors are transposed a tile at a time.
#include "backend/cpu/convolution/kernels.h"

#include <atomic>

#include "backend/cpu/convolution/planes.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

using Kind = PoolingProblem::Kind;

constexpr int kChannels = ImageBlock::kChannels;

// The most pixels in a tile of results, and in a block of the pixels that they read.
constexpr int64_t kTilePixels = 512;
constexpr int64_t kSourcePixels = 1024;
// The most channels at a time of tensors that need no staging.
constexpr int64_t kChannelsInPlace = 512;

Region InImage(Region region, Interval image) {
  region[0] = image;
  return region;
}

// Reduces the windows of one tile of results.
class TilePooler {
 public:
  // With `in_place`, the caller will use the rooms below only for tensors that are not ready.
  TilePooler(const PoolingProblem& problem, DType dtype, Isa isa, bool in_place)
      : kind_(problem.kind),
        axes_(problem.axes),
        counts_padding_(problem.counts_padding),
        divisor_(problem.divisor),
        kernels_(WindowKernelsFor(isa, dtype)),
        stager_(isa, dtype, kChannels, kernels_.lanes.vector),
        index_stager_(isa, dtype == kFloat64 ? kInt64 : kInt32, kChannels, kernels_.lanes.vector) {
    const auto sources = [&](int i) { return backward() ? axes_[i].positions : axes_[i].pixels; };
    const auto results = [&](int i) { return backward() ? axes_[i].pixels : axes_[i].positions; };
    // So that what a tile reads is mostly one block.
    const double read = static_cast<double>(sources(0)) * sources(1);
    const double share = static_cast<double>(results(0)) * results(1) / std::max(read, 1.0);
    tiles_ = BlockGrid::InRows({1, 1, results(0), results(1)},
                               std::min<double>(kTilePixels, 0.875 * kSourcePixels * share));
    in_place = in_place && stager_.IsReady(ImageBlock::ShapeOfPlanes(problem.from)) &&
               stager_.IsReady(ImageBlock::ShapeOfPlanes(problem.to)) &&
               (problem.indices == nullptr ||
                index_stager_.IsReady(ImageBlock::ShapeOfPlanes(*problem.indices)));
    panel_ = std::clamp<int64_t>(ChannelsOf(problem.from), 1,
                                 in_place ? kChannelsInPlace : kernels_.lanes.panel);
    windows_at_ = own_.Take(2 * (tiles_.steps[2] + tiles_.steps[3]) * sizeof(Interval));
    if (in_place) return;
    const int64_t pixel_bytes = RoundUp(panel_, kernels_.lanes.vector) * SizeOf(dtype);
    source_at_ = own_.Take(std::min<double>(read, kSourcePixels) * pixel_bytes);
    results_at_ = own_.Take(VolumeOf(tiles_.steps) * pixel_bytes);
    indices_at_ = own_.Take(kind_ == Kind::kMax ? VolumeOf(tiles_.steps) * pixel_bytes : 0);
  }

  const BlockGrid& tiles() const { return tiles_; }
  int64_t panel() const { return panel_; }
  int64_t own_bytes() const { return own_.bytes(); }
  const Stager& stager() const { return stager_; }
  const Stager& index_stager() const { return index_stager_; }
  std::byte* ResultRoom(std::byte* own) const { return own + results_at_; }
  std::byte* IndexRoom(std::byte* own) const { return own + indices_at_; }

  // `from` is the whole of one image and panel. The other two are the tile's, and ready.
  void Pool(const ImageBlock& from, const Region& tile, const ImageBlock& results,
            const ImageBlock* indices, std::byte* own) const {
    auto* const room = reinterpret_cast<Interval*>(own + windows_at_);
    const int64_t rows = tile[2].count, both = rows + tile[3].count;
    Interval *const windows[2] = {room, room + rows}, *const clipped[2] = {room + both,
                                                                           room + both + rows};
    double divisors[2][kSourcePixels];
    const Interval reach[2] = {FindWindows(0, tile[2], windows[0]),
                               FindWindows(1, tile[3], windows[1])};
    const BlockGrid blocks =
        BlockGrid::InRows({1, 1, reach[0].count, reach[1].count}, kSourcePixels);
    PoolBlock block = {.results = results.Grid(),
                       .indices = indices != nullptr ? indices->Grid() : PixelGrid{},
                       .rows = {clipped[0], static_cast<size_t>(tile[2].count)},
                       .columns = {clipped[1], static_cast<size_t>(tile[3].count)},
                       .row_dilation = axes_[0].window.dilation,
                       .column_dilation = axes_[1].window.dilation,
                       .lanes = stager_.LanesOf(results),
                       .width = from.sizes[3]};
    for (int64_t b = 0; b < blocks.count(); ++b, block.resumes = true) {
      Region region = blocks[b];
      for (int i = 0; i < 2; ++i) {
        region[2 + i].first += reach[i].first;
        for (int64_t k = 0; k < tile[2 + i].count; ++k) {
          clipped[i][k] = Clip(windows[i][k], axes_[i].window.dilation, region[2 + i]);
        }
      }
      const ImageBlock part = from.Part(region, {}, {0, from.sizes[kChannels]});
      block.source = stager_.ToRead(part, own + source_at_).Grid();
      block.first_index = region[2].first * block.width + region[3].first;
      if (backward() || (kind_ == Kind::kAverage && b + 1 == blocks.count())) {
        block.row_divisors = FindDivisors(0, (backward() ? region : tile)[2], divisors[0]);
        block.column_divisors = FindDivisors(1, (backward() ? region : tile)[3], divisors[1]);
      }
      const std::array by_kind = {kernels_.copy, kernels_.maximum, kernels_.average,
                                  kernels_.spread};
      by_kind[static_cast<int>(kind_)](block);
    }
  }

 private:
  bool backward() const { return kind_ == Kind::kAverageBackward; }

  // Returns the pixels from the first to the last that they read, or any one if they read none.
  Interval FindWindows(int i, Interval results, Interval* windows) const {
    int64_t first = INT64_MAX, last = 0;
    for (int64_t k = 0; k < results.count; ++k) {
      const Interval window = windows[k] = backward() ? axes_[i].PositionsOf(results.first + k)
                                                      : axes_[i].PixelsOf(results.first + k);
      if (window.count == 0) continue;
      first = std::min(first, window.first);
      last = std::max(last, window.first + (window.count - 1) * axes_[i].window.dilation);
    }
    return first <= last ? Interval{first, last - first + 1} : Interval{};
  }

  // The taps that lie in a block, from its start.
  static Interval Clip(Interval window, int64_t dilation, Interval block) {
    const int64_t start = window.first - block.first;
    if (dilation == 1) return Interval::Clipped(start, start + window.count, block.count);
    const Interval taps = Interval::Clipped(
        CeilQuotient(-start, dilation), CeilQuotient(block.count - start, dilation), window.count);
    return {start + taps.first * dilation, taps.count};
  }

  const double* FindDivisors(int i, Interval positions, double* divisors) const {
    const int64_t given = i == 0 ? divisor_ : 1;
    for (int64_t k = 0; k < positions.count; ++k) {
      divisors[k] = divisor_ != 0 ? given : axes_[i].CountOf(positions.first + k, counts_padding_);
    }
    return divisors;
  }

  const Kind kind_;
  const PoolAxes axes_;
  const bool counts_padding_;
  const int64_t divisor_;
  const WindowKernels& kernels_;
  const Stager stager_, index_stager_;
  BlockGrid tiles_;
  int64_t panel_;
  ScratchLayout own_;
  int64_t windows_at_, source_at_ = 0, results_at_ = 0, indices_at_ = 0;
};

class PoolingTask final : public CpuTask {
 public:
  PoolingTask(const Call& call, const Settings& settings)
      : PoolingTask(call, settings, Lower<PoolingProblem>(call)) {}

  double Flops(const Call& call) const override {
    const PoolingProblem problem = Lower<PoolingProblem>(call);
    const auto& [rows, columns] = problem.axes;
    if (problem.kind == Kind::kCopy) return 0;
    if (rows.rule == PoolAxis::Rule::kAdaptive) return std::max(problem.from.size, problem.to.size);
    const TensorView& pooled = problem.kind == Kind::kAverageBackward ? problem.from : problem.to;
    return static_cast<double>(pooled.size) * rows.window.size * columns.window.size;
  }

 private:
  PoolingTask(const Call& call, const Settings& settings, const PoolingProblem& problem)
      : CpuTask(call, settings),
        pooler_(problem, ArithmeticOf(problem.from, problem.to), settings.isa, true),
        panels_(ChannelBlocks(problem.to, pooler_.panel())),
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
    const auto whole = [&](const TensorView& view) {
      const ImageBlock all = ImageBlock::OfPlanes(view);
      return all.Part({panel[0], {}, {0, all.sizes[2]}, {0, all.sizes[3]}}, {}, panel[3]);
    };
    const ImageBlock to = ImageBlock::OfPlanes(problem.to).Part(tile, {}, panel[3]);
    if (problem.from.size == 0) return stager.Clear(to);
    if (problem.cleared != nullptr && unit % tiles == 0) stager.Clear(whole(*problem.cleared));

    const ImageBlock results = stager.ToWrite(to, pooler_.ResultRoom(own));
    if (problem.indices == nullptr) {
      pooler_.Pool(whole(problem.from), tile, results, nullptr, own);
    } else {
      const ImageBlock indices = ImageBlock::OfPlanes(*problem.indices).Part(tile, {}, panel[3]);
      const ImageBlock found = index_stager.ToWrite(indices, pooler_.IndexRoom(own));
      pooler_.Pool(whole(problem.from), tile, results, &found, own);
      index_stager.Finish(indices, found);
    }
    stager.Finish(to, results);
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

// sums[index] += gradient for each element of a tile, in the order of the positions. The sums are
// planes whose rows follow each other, and a negative index is passed over.
template <class T, class Index>
void Scatter(const ImageBlock& sums, const ImageBlock& gradients, const ImageBlock& indices) {
  const int64_t per_index = sums.strides[sums.sizes[3] > 1 ? 3 : 2];
  const bool by_channel = std::abs(sums.strides[kChannels]) < std::abs(per_index);
  const int inner = by_channel && sums.sizes[kChannels] > 1 ? kChannels : 3;
  const int outer = inner == 3 ? kChannels : 3;
  const int64_t count = gradients.sizes[inner], sum_step = inner == 3 ? 0 : sums.strides[inner];
  const int64_t gradient_step = gradients.strides[inner], index_step = indices.strides[inner];
  for (int64_t row = 0; row < gradients.sizes[2]; ++row) {
    for (int64_t k = 0; k < gradients.sizes[outer]; ++k) {
      const auto start = [&](const ImageBlock& block) {
        return block.At(row * block.strides[2] + k * block.strides[outer]);
      };
      const std::byte *gradient = start(gradients), *index = start(indices);
      std::byte* const plane = sums.At(inner == 3 ? k * sums.strides[kChannels] : 0);
      for (int64_t i = 0; i < count; ++i) {
        const auto place = LoadUnaligned<Index>(index + i * index_step * int64_t{sizeof(Index)});
        if (place < 0) continue;
        std::byte* const sum = plane + (place * per_index + i * sum_step) * int64_t{sizeof(T)};
        StoreUnaligned(sum,
                       LoadUnaligned<T>(sum) +
                           LoadUnaligned<T>(gradient + i * gradient_step * int64_t{sizeof(T)}));
      }
    }
  }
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
        pooler_({Kind::kMax, problem.axes, problem.x, problem.dy},
                ArithmeticOf(problem.x, problem.x), settings.isa, false) {
    const TensorView& dx = problem.dx;
    if (dx.size == 0) return;
    const int64_t height = problem.axes[0].pixels, width = problem.axes[1].pixels;
    sums_in_place_ =
        dx.dtype == dtype_ &&
        (height == 1 || width == 1 || dx.strides[dx.rank - 2] == width * dx.strides[dx.rank - 1]);
    // Planes that stay in the cache, but whole lines of them, and whole vectors to find maxima in.
    const int64_t least = problem.indices == nullptr || !IsPlanar(dx) ? 16 : 1;
    const int64_t step = sums_in_place_ && !IsPlanar(dx) ? pooler_.panel()
                                                         : std::max(least, 8192 / (height * width));
    panels_ = ChannelBlocks(dx, std::min(step, pooler_.panel()));
    split_ = SplitUnits(panels_.count(), dx.size + problem.dy.size, team_);
    own_.Take(problem.indices == nullptr ? pooler_.own_bytes() : 0);
    const int64_t pixel_bytes = panels_.steps[3] * SizeOf(dtype_);
    gradients_at_ = own_.Take(VolumeOf(pooler_.tiles().steps) * pixel_bytes);
    sums_at_ = own_.Take(sums_in_place_ ? 0 : height * width * pixel_bytes);
    scratch_bytes_ = split_.parts * own_.bytes();
  }

  void Compute(const Call& call, std::byte* scratch) override {
    if (split_.units == 0) return;
    const UnpoolingProblem problem = Lower<UnpoolingProblem>(call);
    if (problem.indices != nullptr) CheckIndices(*problem.indices, problem.axes);
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit) {
        UnpoolUnit(problem, panels_[unit], scratch + part * own_.bytes());
      }
    });
  }

  void CheckIndices(const TensorView& indices, const PoolAxes& axes) const {
    const auto can_miss = [](const PoolAxis& axis) { return axis.window.dilation > axis.pixels; };
    const int64_t least = std::ranges::any_of(axes, can_miss) ? -1 : 0;
    const int64_t most = axes[0].pixels * axes[1].pixels - 1;
    Axes<1> walk;
    for (int axis = 0; axis < indices.rank; ++axis) {
      walk.Add(indices.dims[axis], {indices.strides[axis]});
    }
    walk.SortBy(0);
    walk.Merge();
    const int64_t stride = walk[0].strides[0] * SizeOf(indices.dtype);
    // The first of `count` indices that is out of range, or 0.
    const auto find_stray = [&](int64_t first, int64_t count) {
      int64_t stray = 0;
      walk.ForEachRun(first, count, [&](const Axes<1>::Offsets& at, int64_t, int64_t length) {
        const std::byte* run = indices.data() + at[0] * SizeOf(indices.dtype);
        if (indices.dtype == kInt32 && stride == 4 && AreWithin(run, length, least, most)) return;
        for (int64_t i = 0; i < length && stray == 0; ++i) {
          const int64_t index = indices.dtype == kInt32 ? LoadUnaligned<int32_t>(run + i * stride)
                                                        : LoadUnaligned<int64_t>(run + i * stride);
          if (index < least || index > most) stray = index;
        }
      });
      return stray;
    };
    std::atomic<bool> found = false;
    InParallel({indices.size, split_.parts}, [&](int /*part*/, int64_t first, int64_t end) {
      if (find_stray(first, end - first) != 0) found = true;
    });
    if (!found) return;
    Refuse("indices: expected values from ", least, " to ", most, ", given ",
           find_stray(0, indices.size));
  }

  // Without a branch, so that the compiler uses vectors.
  static bool AreWithin(const std::byte* indices, int64_t count, int32_t least, int32_t most) {
    int outside = 0;
    for (int64_t i = 0; i < count; ++i) {
      const auto index = LoadUnaligned<int32_t>(indices + 4 * i);
      outside |= static_cast<int>(index < least) | static_cast<int>(index > most);
    }
    return outside == 0;
  }

  void UnpoolUnit(const UnpoolingProblem& problem, const Region& panel, std::byte* own) const {
    const BlockCopier& copier = pooler_.stager();
    const auto part = [&](const TensorView& view, const Region& region) {
      return ImageBlock::OfPlanes(view).Part(InImage(region, panel[0]), {}, panel[3]);
    };
    const Region image = {{{}, {}, {0, problem.axes[0].pixels}, {0, problem.axes[1].pixels}}};
    const ImageBlock dx = part(problem.dx, image);
    ImageBlock sums = dx;
    if (!sums_in_place_) {
      const int64_t lanes = IsPlanar(problem.dx) ? 1 : panel[3].count;
      sums = {own + sums_at_, dtype_, dx.sizes};
      sums.strides = {0, 0, dx.sizes[3] * lanes, lanes, 0, lanes > 1 ? 1 : VolumeOf(image)};
    }
    copier.Clear(sums);
    for (int64_t t = 0; t < pooler_.tiles().count(); ++t) {
      const Region tile = pooler_.tiles()[t];
      const ImageBlock dy = part(problem.dy, tile);
      const ImageBlock gradients = dy.dtype == dtype_ ? dy : dy.Packed(own + gradients_at_, dtype_);
      if (dy.dtype != dtype_) copier.Copy(gradients, dy);
      const ImageBlock indices = problem.indices != nullptr
                                     ? part(*problem.indices, tile)
                                     : pooler_.index_stager().Room(dy, pooler_.IndexRoom(own));
      if (problem.indices == nullptr) {
        pooler_.Pool(part(problem.x, image), tile,
                     pooler_.stager().Room(dy, pooler_.ResultRoom(own)), &indices, own);
      }
      const bool wide = indices.dtype == kInt64;
      const auto scatter = dtype_ == kFloat32
                               ? (wide ? &Scatter<float, int64_t> : &Scatter<float, int32_t>)
                               : (wide ? &Scatter<double, int64_t> : &Scatter<double, int32_t>);
      scatter(sums, gradients, indices);
    }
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

  const DType dtype_;
  const TilePooler pooler_;
  BlockGrid panels_ = {{}, {1, 1, 1, 1}};
  EvenSplit split_;
  bool sums_in_place_ = true;
  ScratchLayout own_;  // The pooler's comes first.
  int64_t gradients_at_ = 0, sums_at_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanPooling(const Call& call, const Settings& settings, Device& device) {
  return Plan<PoolingTask>(call, settings, device);
}

std::shared_ptr<Task> PlanUnpooling(const Call& call, const Settings& settings, Device& device) {
  return Plan<UnpoolingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
