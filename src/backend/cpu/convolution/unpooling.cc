// The gradient of max pooling.
#include <atomic>

#include "backend/cpu/convolution/kernels.h"
#include "backend/cpu/convolution/tile_pooler.h"
#include "backend/cpu/task.h"
#include "core/unaligned.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

using Kind = PoolingProblem::Kind;

constexpr int kChannels = ImageBlock::kChannels;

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
    // Given indices need no vectors, and narrow panels of channels-last pixels read memory in
    // scraps.
    const int64_t most =
        problem.indices != nullptr ? std::max<int64_t>(pooler_.panel(), 64) : pooler_.panel();
    const int64_t step =
        sums_in_place_ && !IsPlanar(dx) ? most : std::max(least, 8192 / (height * width));
    panels_ = ChannelBlocks(dx, std::min(step, most));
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
        const auto are_within =
            indices.dtype == kInt32 ? &AreWithin<uint32_t> : &AreWithin<uint64_t>;
        if (walk[0].strides[0] == 1 && are_within(run, length, least, most)) return;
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

  // Without a branch or a comparison, so that the compiler uses vectors on any processor.
  template <class Bits>
  static bool AreWithin(const std::byte* indices, int64_t count, int64_t least, int64_t most) {
    Bits signs = 0;
    for (int64_t i = 0; i < count; ++i) {
      const auto index = LoadUnaligned<Bits>(indices + i * int64_t{sizeof(Bits)});
      signs |= (index - static_cast<Bits>(least)) | (static_cast<Bits>(most) - index);
    }
    return static_cast<std::make_signed_t<Bits>>(signs) >= 0;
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

std::shared_ptr<Task> PlanUnpooling(const Call& call, const Settings& settings, Device& device) {
  return Plan<UnpoolingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
