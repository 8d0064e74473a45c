// A bin's samples form a grid, so a pixel's weight is that of its row times that of its column.
// Threads share the boxes, or for the gradient the channels, so that no two add to one sum.
#include "engine/regions.h"

#include <cmath>

#include "backend/cpu/loops.h"
#include "backend/cpu/resampling/kernels.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

double BoxField(const TensorView& boxes, int64_t box, int field) {
  return LoadElement(boxes.dtype,
                     ElementAt(boxes, box * StepOf(boxes, 0) + field * boxes.strides[1]));
}

// The bins of a box along one axis of the image.
class BinAxis {
 public:
  // Axis 1 is that of the rows, and 2 that of the columns.
  BinAxis(const RegionsProblem& p, int64_t box, int axis) : pixels_(p.images.dims[axis]) {
    const double shift = p.is_centred ? 0.5 : 0;
    start_ = BoxField(p.boxes, box, 3 - axis) * p.scale - shift;
    const double end = (BoxField(p.boxes, box, 5 - axis) + p.end_margin) * p.scale - shift;
    const double length = p.is_centred ? end - start_ : std::max(end - start_, 1.0);
    bin_ = length / static_cast<double>(p.bins.dims[axis]);
    samples_ = p.samples > 0 ? static_cast<double>(p.samples) : std::ceil(bin_);
  }

  // Gives each pixel from `first` to before `end` its weight in a bin. The others have none.
  struct Span {
    int64_t first = 0, end = 0;
  };
  Span Weigh(int64_t bin, float* weights) const {
    if (samples_ < 1 || pixels_ == 0) return {};
    const auto size = static_cast<double>(pixels_);
    const double step = bin_ / samples_, origin = start_ + static_cast<double>(bin) * bin_;
    // More samples than the caller may ask for are over half a pixel apart, so few are inside.
    const bool is_long = samples_ > 1024;
    const double skipped = is_long ? std::max(std::floor((-1 - origin) / step) - 1, 0.0) : 0;
    const int64_t count = Truncate(std::min(samples_ - skipped, is_long ? 2 * size + 8 : samples_));
    Span span;
    for (int64_t k = 0; k < count; ++k) {
      // From left to right, also in a box that is turned over.
      const double sample = skipped + static_cast<double>(step < 0 ? count - 1 - k : k);
      const double place = origin + (sample + 0.5) * step;
      if (!(place >= -1 && place <= size)) continue;
      const double inside = std::clamp(place, 0.0, size - 1),
                   fraction = inside - std::floor(inside);
      const int64_t low = Truncate(inside), high = std::min(low + 1, pixels_ - 1);
      if (span.end == 0) span = {low, low};
      while (span.end <= high) weights[span.end++] = 0;
      weights[low] += static_cast<float>((1 - fraction) / samples_);
      weights[high] += static_cast<float>(fraction / samples_);
    }
    return span;
  }

 private:
  int64_t pixels_;
  double start_, bin_, samples_;
};

void AddScaledChannels(float* __restrict to, const float* __restrict from, float weight,
                       int64_t count) {
  for (int64_t c = 0; c < count; ++c) to[c] += weight * from[c];
}

class RegionsTask final : public CpuTask {
 public:
  RegionsTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto p = Lower<RegionsProblem>(call);
    if ((p.is_gradient ? p.images : p.bins).size == 0) return;
    const int64_t units = p.is_gradient ? CeilDiv(p.bins.dims[3], kChannels) : p.bins.dims[0];
    split_ = SplitEvenly(units, 1, SplitEvenly(p.bins.size, kLeastBinsPerThread, team_).parts);
    if (p.images.size > 0) weights_ = RoundUp(p.images.dims[1] + p.images.dims[2], kChannels);
    scratch_bytes_ = split_.parts * weights_ * int64_t{sizeof(float)};
  }

 private:
  static constexpr int64_t kChannels = kCacheLine / sizeof(float), kLeastBinsPerThread = 4096;

  static void CheckBoxes(const RegionsProblem& p) {
    for (int64_t box = 0; box < p.boxes.dims[0]; ++box) {
      const double image = BoxField(p.boxes, box, 0);
      if (!(image >= 0 && image < static_cast<double>(p.images.dims[0]))) {
        Refuse("rois: expected the number of one of ", p.images.dims[0], " images, given ", image,
               " at position [", box, ", 0]");
      }
      for (int field = 1; field < 5; ++field) {
        if (std::isfinite(BoxField(p.boxes, box, field))) continue;
        Refuse("rois: expected finite coordinates, given ", BoxField(p.boxes, box, field),
               " at position [", box, ", ", field, "]");
      }
    }
  }

  // Adds some channels of a box's pixels to its bins, or the other way round.
  static void AddBox(const RegionsProblem& p, int64_t box, int64_t first, int64_t count,
                     float* weights) {
    const int64_t height = p.images.dims[1], width = p.images.dims[2], channels = p.images.dims[3];
    const BinAxis rows(p, box, 1), columns(p, box, 2);
    float* const image = reinterpret_cast<float*>(p.images.data()) + first +
                         Truncate(BoxField(p.boxes, box, 0)) * height * width * channels;
    float* const of_columns = weights + height;
    for (int64_t i = 0; i < p.bins.dims[1]; ++i) {
      const BinAxis::Span ys = rows.Weigh(i, weights);
      for (int64_t j = 0; j < p.bins.dims[2]; ++j) {
        const BinAxis::Span xs = columns.Weigh(j, of_columns);
        float* const bin = reinterpret_cast<float*>(p.bins.data()) + first +
                           ((box * p.bins.dims[1] + i) * p.bins.dims[2] + j) * channels;
        for (int64_t y = ys.first; y < ys.end; ++y) {
          for (int64_t x = xs.first; x < xs.end; ++x) {
            const float weight = weights[y] * of_columns[x];
            if (weight == 0) continue;
            float* const pixel = image + (y * width + x) * channels;
            AddScaledChannels(p.is_gradient ? pixel : bin, p.is_gradient ? bin : pixel, weight,
                              count);
          }
        }
      }
    }
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<RegionsProblem>(call);
    CheckBoxes(p);
    if (split_.units == 0) return;
    const TensorView& sums = p.is_gradient ? p.images : p.bins;
    std::fill_n(reinterpret_cast<float*>(sums.data()), sums.size, 0.0F);
    if (p.images.size == 0) return;
    const int64_t channels = p.bins.dims[3];
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      float* const weights = reinterpret_cast<float*>(scratch) + part * weights_;
      if (!p.is_gradient) {
        for (int64_t box = first; box < end; ++box) AddBox(p, box, 0, channels, weights);
        return;
      }
      const int64_t count = std::min(end * kChannels, channels) - first * kChannels;
      for (int64_t box = 0; box < p.bins.dims[0]; ++box) {
        AddBox(p, box, first * kChannels, count, weights);
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    return {.notes = {"A unit is a box, or for the gradient 16 channels."}, .split = split_};
  }

  EvenSplit split_;
  int64_t weights_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanRegions(const Call& call, const Settings& settings, Device& device) {
  return Plan<RegionsTask>(call, settings, device);
}

}  // namespace opsnn::cpu
