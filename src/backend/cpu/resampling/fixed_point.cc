// Interpolation of uint8 images, with PyTorch's results: weights are rounded to 16 bits, and each
// row is resampled and rounded to uint8 before the columns are.
#include <cmath>

#include "backend/cpu/convolution/image_task.h"
#include "backend/cpu/resampling/kernels.h"
#include "engine/lowering.h"
#include "engine/resampling.h"

namespace opsnn::cpu {
namespace {

struct FixedPointTaps {
  explicit FixedPointTaps(TapTable table) : runs(std::move(table.runs)) {
    constexpr int kMostBits = 22;  // Sums then fit 32 bits.
    double largest = 0;
    for (const double weight : table.weights) largest = std::max(largest, weight);
    while (bits < kMostBits && std::round(std::ldexp(largest, bits + 1)) <= INT16_MAX) ++bits;
    weights.reserve(table.weights.size());
    for (const double weight : table.weights) {
      weights.push_back(static_cast<int16_t>(std::lround(std::ldexp(weight, bits))));
    }
  }

  std::vector<TapRun> runs;
  std::vector<int16_t> weights;
  int bits = 0;  // After the point.
};

// Each of the taps' positions is a line of `length` elements, and so is each pixel.
void ResampleLines(const FixedPointTaps& taps, const uint8_t* from, uint8_t* to, int64_t length) {
  constexpr int64_t kStretch = 256;
  const int bits = taps.bits;
  uint32_t sums[kStretch];
  for (const TapRun& run : taps.runs) {
    for (int64_t done = 0; done < length; done += kStretch) {
      const int64_t count = std::min(kStretch, length - done);
      std::fill_n(sums, count, 1U << bits >> 1U);
      for (int64_t t = 0; t < run.count; ++t) {
        const uint8_t* const line = from + (run.first + t) * length + done;
        const int16_t weight = taps.weights[run.start + t];
        for (int64_t i = 0; i < count; ++i) sums[i] += line[i] * weight;
      }
      for (int64_t i = 0; i < count; ++i) {
        *to++ = static_cast<uint8_t>(std::clamp(static_cast<int32_t>(sums[i]) >> bits, 0, 255));
      }
    }
  }
}

// Both passes run along whole lines, since a plane is transposed before each.
class FixedPointTask final : public ImageTask {
 public:
  FixedPointTask(const Call& call, const Settings& settings) : ImageTask(call, settings) {
    const ResamplingProblem problem = Lower<ResamplingProblem>(call);
    if (problem.to.size == 0) return;
    const int64_t *const from = problem.from.dims, *const to = problem.to.dims;
    const double area = static_cast<double>(std::max(from[2], to[2])) * std::max(from[3], to[3]);
    split_ = SplitUnits(from[0] * from[1], problem.from.size + problem.to.size, team_);
    if (area * split_.parts > kMaxExtentBytes) {
      Refuse("outSize: expected at most 2^58 pixels between the passes, given ", area);
    }
    plane_bytes_ = RoundUp(std::max(from[2], to[2]) * std::max(from[3], to[3]), kCacheLine);
    TakeRoom(2 * plane_bytes_ * split_.parts);
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    if (split_.units == 0) return;
    const ResamplingProblem problem = Lower<ResamplingProblem>(call);
    const FixedPointTaps down(problem.TapsAlong(1)), across(problem.TapsAlong(2));
    const ImageBlock from = ImageBlock::OfPlanes(problem.from);
    const ImageBlock to = ImageBlock::OfPlanes(problem.to);
    const BlockCopier copier(settings_.isa);
    const int64_t height = from.sizes[2], width = to.sizes[3];
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      std::byte *const before = scratch + 2 * part * plane_bytes_, *const after =
                                                                       before + plane_bytes_;
      const auto resample = [&](const FixedPointTaps& taps, int64_t length) {
        ResampleLines(taps, reinterpret_cast<uint8_t*>(before), reinterpret_cast<uint8_t*>(after),
                      length);
      };
      const auto room = [](std::byte* data, int64_t rows, int64_t columns, bool transposed) {
        return ImageBlock{data,
                          kUint8,
                          {1, 1, rows, columns, 1, 1},
                          {0, 0, transposed ? 1 : columns, transposed ? rows : 1, 0, 0}};
      };
      for (int64_t unit = first; unit < end; ++unit) {
        const auto plane = [&](const ImageBlock& all) {
          return all.Part({{{unit / all.channels()}, {}, {0, all.sizes[2]}, {0, all.sizes[3]}}}, {},
                          {unit % all.channels()});
        };
        copier.Copy(room(before, height, from.sizes[3], true), plane(from));
        resample(across, height);
        copier.Copy(room(before, height, width, false), room(after, height, width, true));
        resample(down, width);
        copier.Copy(plane(to), room(after, to.sizes[2], width, false));
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    return {.notes = {"A unit is a whole plane."}, .split = split_};
  }

  EvenSplit split_;
  int64_t plane_bytes_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanFixedPointResampling(const Call& call, const Settings& settings,
                                               Device& device) {
  return Plan<FixedPointTask>(call, settings, device);
}

}  // namespace opsnn::cpu
