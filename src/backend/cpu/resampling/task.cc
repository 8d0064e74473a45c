// Upsampling, its gradients, and averages over volumes, a block of rows at a time.
#include "backend/cpu/convolution/image_task.h"
#include "backend/cpu/resampling/kernels.h"
#include "backend/cpu/resampling/tables.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr int kChannels = ImageBlock::kChannels;

// So that a unit's blends and results stay in L1.
constexpr int64_t kUnitElements = 4096, kUnitRows = 256, kLeastColumns = 8;
// Narrower pixels are not worth a copy each.
constexpr int64_t kLeastCopiedBytes = 32;

bool HasWholeRows(const ImageBlock& block, bool channels_last) {
  const int64_t pixel = channels_last ? block.channels() : 1;
  return (block.sizes[3] == 1 || block.strides[3] == pixel) &&
         (!channels_last || block.strides[kChannels] == 1);
}

class ResamplingTask final : public ImageTask {
 public:
  using Lowering = ResamplingProblem (*)(const Call& call);

  ResamplingTask(const Call& call, const Settings& settings, Lowering lower)
      : ImageTask(call, settings), lower_(lower) {
    const ResamplingProblem problem = lower(call);
    if (problem.from.size == 0 || problem.to.size == 0) return;
    const ImageBlock from = ImageBlock::ShapeOfPlanes(problem.from, problem.pixel_axes);
    const ImageBlock to = ImageBlock::ShapeOfPlanes(problem.to, problem.pixel_axes);
    dtype_ = ArithmeticOf(problem.from, problem.to);
    kernel_ = dtype_ == kFloat64 ? ResamplingLoopsFor(settings.isa).fp64
                                 : ResamplingLoopsFor(settings.isa).fp32;
    copies_pixels_ = IsNearest(problem.filter) && !problem.transposed && from.dtype == to.dtype &&
                     from.strides[kChannels] == 1 && to.strides[kChannels] == 1 &&
                     from.channels() * SizeOf(from.dtype) >= kLeastCopiedBytes;
    // The source decides, unless it has to be copied anyway. Lanes count a row's elements in int32.
    channels_last_ = copies_pixels_ || HasWholeRows(from, true) ||
                     (!HasWholeRows(from, false) && to.strides[kChannels] == 1);
    channels_last_ &= copies_pixels_ || from.sizes[3] * from.channels() <= INT32_MAX;
    const bool loads = from.dtype == dtype_ || (IsHalf(from.dtype) && dtype_ == kFloat32);
    if (!copies_pixels_ && !(loads && HasWholeRows(from, channels_last_))) {
      source_ = Stage(from, dtype_, channels_last_);
    }
    pixel_ = channels_last_ ? from.channels() : 1;
    may_go_directly_ = pixel_ >= kernel_.lanes && HasWholeRows(to, channels_last_) &&
                       to.dtype == (source_.at < 0 ? from.dtype : dtype_);
    CutIntoBlocks(from, to);
    split_ = SplitUnits(to.sizes[0] * blocks_.count(), problem.from.size + problem.to.size, team_);
  }

  double Flops(const Call& call) const override {
    const ResamplingProblem problem = lower_(call);
    if (IsNearest(problem.filter)) return problem.transposed ? problem.from.size : 0;
    return 4.0 * problem.pixel_axes * std::max(problem.from.size, problem.to.size);
  }

 private:
  void CutIntoBlocks(const ImageBlock& from, const ImageBlock& to) {
    const int64_t width = to.sizes[3], least_rows = pixel_ < kernel_.lanes ? kBlendsTogether : 1;
    const int64_t per_column = pixel_ * CeilDiv(from.sizes[3], width);
    const int64_t most = std::max(kUnitElements / least_rows / per_column, kLeastColumns);
    const int64_t columns = CeilDiv(width, CeilDiv(width, most));
    const int64_t rows = kUnitElements / per_column / columns / least_rows * least_rows;
    blocks_ = BlockGrid::InRows({channels_last_ ? 1 : to.channels(), to.sizes[1], to.sizes[2], 1},
                                std::clamp(rows, least_rows, kUnitRows));
    blocks_.sizes[3] = width;
    blocks_.steps[3] = columns;
  }

  // Tables grow with the axes, so they wait for a run, and so does the room that they decide.
  void Prepare(const ResamplingProblem& problem) {
    ResamplingTables tables(problem, dtype_, kernel_.lanes, pixel_, blocks_.steps[3]);
    const int64_t rows = VolumeOf(blocks_.steps) / blocks_.steps[3];
    const auto bytes = [&](int64_t pixels) {
      return RoundUp(pixels * pixel_ * SizeOf(dtype_), kCacheLine);
    };
    blend_bytes_ = bytes(tables.widest_strip());
    results_at_ = (RoundUp(rows, kBlendsTogether) + 1) * blend_bytes_ + 2 * kCacheLine;

    own_bytes_ = results_at_ + rows * bytes(blocks_.steps[3]);
    rooms_ = std::make_unique_for_overwrite<Line[]>(split_.parts * own_bytes_ / kCacheLine);
    const int64_t lines = tables.most_taps(0) * tables.most_taps(1);
    // When the image grows, several results share each blend.
    const int64_t most =
        problem.to.size > problem.from.size ? kMostDirectRows / 2 : kMostDirectRows;
    directly_ = may_go_directly_ && lines * std::max<int64_t>(tables.most_taps(2), 1) <= most;
    tables_.emplace(std::move(tables));
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const ResamplingProblem problem = lower_(call);
    const ImageBlock to = ImageBlock::OfPlanes(problem.to, problem.pixel_axes);
    if (split_.units == 0) return Clear(to);
    if (!tables_) Prepare(problem);
    const ImageBlock from =
        Fetch(source_, ImageBlock::OfPlanes(problem.from, problem.pixel_axes), scratch);
    const double zero = IsNearest(problem.filter) && !problem.transposed ? -0.0 : 0.0;
    const int64_t per_image = blocks_.count();
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      std::byte* const own = reinterpret_cast<std::byte*>(rooms_.get()) + part * own_bytes_;
      for (int64_t unit = first; unit < end; ++unit) {
        Region region = blocks_[unit % per_image];
        const Interval planes = std::exchange(region[0], {unit / per_image});
        const Interval channels = channels_last_ ? Interval{0, pixel_} : planes;
        const ImageBlock source = from.Part({region[0]}, {}, channels);
        const ImageBlock results = to.Part(region, {}, channels);
        copies_pixels_ ? CopyPixels(source, results, region, own)
                       : Resample(source, results, region, zero, own);
      }
    });
  }

  // Of `from`, both use only the strides and the first pixel.
  void CopyPixels(const ImageBlock& from, const ImageBlock& to, const Region& region,
                  std::byte* own) const {
    const auto offset = [&](int axis, int64_t k) {
      return tables_->Along(axis - 1).runs[region[axis].first + k].first * from.strides[axis];
    };
    const int64_t size = SizeOf(to.dtype);
    auto* const offsets = reinterpret_cast<int64_t*>(own + results_at_);
    for (int64_t j = 0; j < to.sizes[3]; ++j) offsets[j] = offset(3, j) * size;
    for (int64_t k = 0; k < to.sizes[1]; ++k) {
      for (int64_t i = 0; i < to.sizes[2]; ++i) {
        CopyLoopsFor(settings_.isa)
            .gather({to.At(k * to.strides[1] + i * to.strides[2]), to.strides[3] * size,
                     from.At(offset(1, k) + offset(2, i)), 0, to.sizes[3], pixel_ * size},
                    offsets);
      }
    }
  }

  void Resample(const ImageBlock& from, const ImageBlock& to, const Region& region, double zero,
                std::byte* own) const {
    ImageBlock results = to;
    const bool in_place = directly_ || (to.dtype == dtype_ && HasWholeRows(to, channels_last_) &&
                                        to.sizes[3] * pixel_ >= kernel_.lanes);
    if (!in_place) {
      // Unbroken rows are converted in one run, but each needs room for a vector.
      const int64_t pitch = std::max<int64_t>(to.sizes[3] * pixel_, kernel_.lanes);
      const int64_t layer = to.sizes[2] * pitch;
      results = {own + results_at_,
                 dtype_,
                 to.sizes,
                 {0, layer, pitch, pixel_, 0, channels_last_ ? 1 : to.sizes[1] * layer}};
    }
    const ResamplingTables::Strip& strip = tables_->strip(region[3].first / blocks_.steps[3]);
    ResampledRow rows[kUnitRows];
    int64_t count = 0;
    for (int64_t c = 0; c < (channels_last_ ? 1 : to.channels()); ++c) {
      const std::byte* source = from.At(c * from.strides[kChannels] + strip.pixels.first * pixel_);
      for (int64_t k = 0; k < to.sizes[1]; ++k) {
        const int64_t layer = c * results.strides[kChannels] + k * results.strides[1];
        for (int64_t i = 0; i < to.sizes[2]; ++i) {
          rows[count++] = {source, results.At(layer + i * results.strides[2]), region[1].first + k,
                           region[2].first + i};
        }
      }
    }
    TapView across = tables_->Along(2);
    across.runs += region[3].first;
    (directly_ ? kernel_.resample_directly : kernel_.resample)(
        {.rows = rows,
         .row_count = count,
         .depth = tables_->Along(0),
         .down = tables_->Along(1),
         .across = across,
         .source_dtype = from.dtype,
         .layer_bytes = from.strides[1] * SizeOf(from.dtype),
         .row_bytes = from.strides[2] * SizeOf(from.dtype),
         .channels = pixel_,
         .first_pixel = strip.pixels.first,
         .pixels = strip.pixels.count,
         .columns = region[3].count,
         .blends = own,
         .blend_bytes = blend_bytes_,
         .groups = strip.groups.count > 0 ? tables_->groups() + strip.groups.first : nullptr,
         .group_count = strip.groups.count,
         .tables = tables_->group_tables(),
         .zero = zero});
    if (!in_place) BlockCopier(settings_.isa).Copy(to, results);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("tileRows", VolumeOf(blocks_.steps) / blocks_.steps[3])
        .Add("tileColumns", blocks_.steps[3]);
    description.notes.emplace_back(
        copies_pixels_            ? "A unit is a block of rows, whose pixels are copied whole."
        : pixel_ >= kernel_.lanes ? "A unit is a block of rows, with a channel in each lane."
                                  : "A unit is a block of rows, with a result in each lane.");
    return description;
  }

  struct alignas(kCacheLine) Line {
    std::byte bytes[kCacheLine];
  };

  const Lowering lower_;
  DType dtype_ = kFloat32;
  ResamplingKernel kernel_ = {};
  bool copies_pixels_ = false, channels_last_ = false, may_go_directly_ = false;
  int64_t pixel_ = 1;  // The elements that a pixel has in a row.
  Staging source_;
  BlockGrid blocks_ = {{}, {1, 1, 1, 1}};  // Of one image: planes, depth, height and width.
  EvenSplit split_;

  std::optional<ResamplingTables> tables_;
  bool directly_ = false;
  std::unique_ptr<Line[]> rooms_;
  int64_t own_bytes_ = 0, blend_bytes_ = 0, results_at_ = 0;
};

}  // namespace

std::string WhyNotRows(const Call& call, const Settings& /*settings*/) {
  const ResamplingProblem problem = Lower<ResamplingProblem>(call);
  const bool fixed = problem.from.dtype == kUint8 && !IsNearest(problem.filter);
  return fixed ? "uint8 is interpolated in fixed point" : "";
}

std::shared_ptr<Task> PlanResampling(const Call& call, const Settings& settings,
                                     Device& /*device*/) {
  return std::make_shared<ResamplingTask>(call, settings, &Lower<ResamplingProblem>);
}

std::string WhyNotSeparableAverage(const Call& call, const Settings& /*settings*/) {
  const PoolingProblem problem = Lower<PoolingProblem>(call);
  const bool fits = problem.depth && problem.kind != PoolingProblem::Kind::kMax;
  return fits ? "" : "this is no average over volumes";
}

std::shared_ptr<Task> PlanSeparableAverage(const Call& call, const Settings& settings,
                                           Device& /*device*/) {
  return std::make_shared<ResamplingTask>(call, settings, [](const Call& each) {
    return ResamplingProblem::OfAverage(Lower<PoolingProblem>(each));
  });
}

}  // namespace opsnn::cpu
