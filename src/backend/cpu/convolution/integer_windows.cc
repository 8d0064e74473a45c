// Convolution and pooling of integers, which floating-point lanes could not hold. They are exact,
// wrap as PyTorch's do, and are not tuned.
#include "backend/cpu/convolution/image_task.h"
#include "backend/cpu/convolution/kernels.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

constexpr int kGroups = ImageBlock::kGroups, kChannels = ImageBlock::kChannels;
using Place = ImageBlock::PerAxis;

std::byte* ElementOf(const ImageBlock& block, const Place& place) {
  return block.At(
      std::inner_product(place.begin(), place.end(), block.strides.begin(), int64_t{0}));
}

// Computes each element of one result by itself.
class ElementTask : public CpuTask {
 protected:
  ElementTask(const Call& call, const Settings& settings, int64_t results)
      : CpuTask(call, settings), split_(SplitEvenly(results, 1024, team_)) {}

  template <class Visit>
  void ForEachPlace(const ImageBlock& results, const Visit& visit) const {
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t element = first; element < end; ++element) {
        Place place;
        int64_t rest = element;
        for (const int axis : {3, 2, 1, kChannels, kGroups, 0}) {
          place[axis] = rest % results.sizes[axis];
          rest /= results.sizes[axis];
        }
        visit(place);
      }
    });
  }

  void Store(int64_t value, const ImageBlock& block, const Place& place) const {
    Convert(LoopsFor(settings_.isa), {reinterpret_cast<const std::byte*>(&value), kInt64},
            {ElementOf(block, place), block.dtype}, 1);
  }

 private:
  Description Describe(const Call& /*call*/) const override {
    return {.notes = {"A unit is one result, computed in 64-bit integers."}, .split = split_};
  }

  const EvenSplit split_;
};

class IntegerConvolutionTask final : public ElementTask {
 public:
  IntegerConvolutionTask(const Call& call, const Settings& settings)
      : ElementTask(call, settings, Lower<ConvolutionProblem>(call).passes[0]->output.size) {}

  double Flops(const Call& call) const override {
    return Lower<ConvolutionProblem>(call).passes[0]->shape().Flops();
  }

 private:
  // The pixel that a tap of a position reads, or -1.
  static int64_t PixelOf(const Window& window, int64_t position, int64_t tap, int64_t pixels) {
    const Interval read = window.Sources({position}, {tap}, pixels);
    return read.count > 0 ? read.first : -1;
  }

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const ConvolutionPass pass = *Lower<ConvolutionProblem>(call).passes[0];
    const ImageBlock input = ImageBlock::Of(pass.input), filters = ImageBlock::Of(pass.filters);
    const ImageBlock output = ImageBlock::Of(pass.output);
    const auto load = [](const ImageBlock& block, const std::byte* element) {
      return static_cast<uint64_t>(LoadInteger(block.dtype, element));
    };
    ForEachPlace(output, [&](const Place& place) {
      uint64_t sum = 0;
      if (pass.bias) {
        const ImageBlock bias = ImageBlock::Of(*pass.bias);
        sum = load(bias, ElementOf(bias, {0, 0, 0, 0, place[kGroups], place[kChannels]}));
      }
      Place pixel = place, tap = place;
      const auto along = [&](int axis, const auto& visit) {
        for (tap[axis] = 0; tap[axis] < filters.sizes[axis]; ++tap[axis]) {
          pixel[axis] = PixelOf(pass.windows[axis - 1], place[axis], tap[axis], input.sizes[axis]);
          if (pixel[axis] >= 0) visit();
        }
      };
      const auto add_channels = [&] {
        for (tap[0] = 0; tap[0] < filters.sizes[0]; ++tap[0]) {
          pixel[kChannels] = tap[0];
          sum += load(input, ElementOf(input, pixel)) * load(filters, ElementOf(filters, tap));
        }
      };
      if (pass.input.size > 0) along(1, [&] { along(2, [&] { along(3, add_channels); }); });
      Store(static_cast<int64_t>(sum), output, place);
    });
  }
};

class IntegerPoolingTask final : public ElementTask {
 public:
  IntegerPoolingTask(const Call& call, const Settings& settings)
      : ElementTask(call, settings, Lower<PoolingProblem>(call).to.size) {}

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const PoolingProblem problem = Lower<PoolingProblem>(call);
    const VolumeAxes axes = WithDepth(problem.depth, problem.axes);
    const ImageBlock from = ImageBlock::OfPlanes(problem.from, problem.pixel_axes());
    const ImageBlock to = ImageBlock::OfPlanes(problem.to, problem.pixel_axes());
    const int64_t lowest = from.dtype == kUint8 ? 0 : INT64_MIN >> (64 - 8 * SizeOf(from.dtype));
    ForEachPlace(to, [&](const Place& place) {
      uint64_t sum = 0;
      int64_t best = lowest, where = -1;
      Place pixel = place;
      const auto along = [&](int axis, const auto& visit) {
        const Interval taps = axes[axis - 1].PixelsOf(place[axis]);
        for (int64_t t = 0; t < taps.count; ++t) {
          pixel[axis] = taps.first + t * axes[axis - 1].window.dilation;
          visit();
        }
      };
      const auto take = [&] {
        const int64_t value = LoadInteger(from.dtype, ElementOf(from, pixel));
        sum += value;
        if (value <= best && where >= 0) return;
        best = value;
        where = (pixel[1] * from.sizes[2] + pixel[2]) * from.sizes[3] + pixel[3];
      };
      along(1, [&] { along(2, [&] { along(3, take); }); });
      if (problem.kind == PoolingProblem::Kind::kMax) {
        Store(best, to, place);
        if (problem.indices == nullptr) return;
        return Store(where, ImageBlock::OfPlanes(*problem.indices, problem.pixel_axes()), place);
      }
      __int128_t count = 1;
      for (int k = 0; k < 3; ++k) count *= axes[k].CountOf(place[k + 1], problem.counts_padding);
      if (problem.divisor != 0) count = problem.divisor;
      Store(static_cast<int64_t>(static_cast<int64_t>(sum) / count), to, place);
    });
  }
};

}  // namespace

std::string WhyNotIntegerConvolution(const Call& call, const Settings& /*settings*/) {
  const std::optional<ConvolutionPass> pass = Lower<ConvolutionProblem>(call).passes[0];
  return pass && pass->arithmetic() == kInt64 ? "" : "it is for integers";
}

std::shared_ptr<Task> PlanIntegerConvolution(const Call& call, const Settings& settings,
                                             Device& device) {
  return Plan<IntegerConvolutionTask>(call, settings, device);
}

// Narrow integers pass through fp32 unharmed, but the -inf of an empty window has no counterpart.
std::string WhyNotIntegerPooling(const Call& call, const Settings& /*settings*/) {
  const PoolingProblem problem = Lower<PoolingProblem>(call);
  const DType dtype = problem.from.dtype;
  const bool takes = !IsFloat(dtype) && (SizeOf(dtype) > 2 || CanMiss(problem.depth, problem.axes));
  return takes ? "" : "it is for integers that fp32 cannot hold";
}

std::shared_ptr<Task> PlanIntegerPooling(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<IntegerPoolingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
