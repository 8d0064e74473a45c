// Winograd's method for the weight gradient. The products at each point are summed over a block of
// tiles, and each block's windows are added to those of the blocks before.
#include <cmath>
#include <memory>

#include "backend/cpu/convolution/unit_queue.h"
#include "backend/cpu/convolution/winograd.h"

namespace opsnn::cpu {
namespace {

constexpr int kGroups = ImageBlock::kGroups, kChannels = ImageBlock::kChannels;

class FilterPass final : public WinogradPass {
 public:
  FilterPass(const ConvolutionPass& pass, Isa isa, int threads)
      : WinogradPass(PlanWinogradFilters(pass.shape(), WinogradLoopsFor(isa).panel, threads), isa),
        filter_stager_(isa, kFloat32, 0, loops_.panel),
        groups_(pass.filters.dims[kGroups]),
        slice_elements_(groups_ * plan_.outs * 9 * plan_.ins) {
    const int64_t panel = loops_.panel;
    shared_.Take(UnitQueue::BytesFor(plan_.split));
    peaks_at_ = shared_.Take((plan_.tiles.count() + 1) * int64_t{sizeof(Peak)});
    const bool in_place = filter_stager_.IsReady(ImageBlock::Of(pass.filters));
    windows_at_ = plan_.slices > 1
                      ? shared_.Take(plan_.slices * slice_elements_ * kWordBytes)
                      : own_.Take(in_place ? 0 : plan_.out_step * 9 * plan_.in_step * kWordBytes);
    inputs_at_ = own_.Take(PointBytes(plan_.in_step / panel, plan_.block_tiles()));
    gradients_at_ = own_.Take(PointBytes(plan_.out_step / panel, plan_.block_tiles()));
    staged_at_ = own_.Take(std::max(StagedBytes(pass.input), StagedBytes(pass.output)));
    sums_at_ = own_.Take(PointBytes(1, panel));
  }

  bool Run(const Call& /*call*/, const ConvolutionPass& pass, std::byte* scratch,
           const Team& team) const override {
    // The terms of each block of tiles, and then the results.
    const std::span peaks(reinterpret_cast<Peak*>(scratch + peaks_at_), plan_.tiles.count() + 1);
    std::uninitialized_value_construct(peaks.begin(), peaks.end());
    UnitQueue queue(plan_.split, scratch);
    const auto find = [&](int part, int64_t /*first*/, int64_t /*end*/) {
      Worker worker = {pass, scratch, OwnScratch(scratch, part), peaks};
      queue.Drain(
          part, [](int64_t /*unit*/) { return 1; },
          [&](Interval units) { FindFilters(worker, units.first); });
    };
    team(plan_.split, std::cref(find));
    const auto add = [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t filter = first; filter < end; ++filter) {
        peaks.back().Raise({.results = AddSlices(pass, filter, scratch)});
      }
    };
    if (plan_.slices > 1) {
      team(SplitEvenly(groups_ * pass.filters.dims[kChannels], 1, plan_.split.parts),
           std::cref(add));
    }
    // The errors of different blocks are independent.
    double squares = 0;
    for (const Peak& peak : peaks) squares += std::pow(double{peak.value().terms}, 2);
    const float results = peaks.back().value().results;
    return std::isfinite(results) && IsExactEnough(results, std::sqrt(squares));
  }

 private:
  struct Worker {
    const ConvolutionPass& pass;
    std::byte *shared, *own;
    std::span<Peak> peaks;
    std::array<int64_t, 3> transformed = {-1};  // The block, group and channel of its inputs.
  };

  static ImageBlock FiltersOf(const ConvolutionPass& pass, int64_t group, Interval ins,
                              Interval outs) {
    const ImageBlock all = ImageBlock::Of(pass.filters);
    return all.Part({Interval::Clipped(ins.first, ins.end(), all.sizes[0]), {}, {0, 3}, {0, 3}},
                    {group, 1}, Interval::Clipped(outs.first, outs.end(), all.sizes[kChannels]));
  }

  // Channels-last fp32, with room for `ins` channels at each tap.
  static ImageBlock Dense(const ImageBlock& like, std::byte* room, int64_t ins) {
    return {room, kFloat32, like.sizes, {1, 0, 3 * ins, ins, 0, 9 * ins}};
  }

  // Units are numbered by slice, group, input channels and output channels.
  void FindFilters(Worker& worker, int64_t unit) const {
    const auto take = [&](int64_t count) { return std::exchange(unit, unit / count) % count; };
    const int64_t out = take(plan_.out_blocks()) * plan_.out_step;
    const int64_t in = take(plan_.in_blocks()) * plan_.in_step;
    const int64_t group = take(groups_), slice = unit, panel = loops_.panel;
    const Interval ins = Interval::Clipped(in, in + plan_.in_step, plan_.ins);
    const Interval outs = Interval::Clipped(out, out + plan_.out_step, plan_.outs);
    const ImageBlock filters = FiltersOf(worker.pass, group, ins, outs);
    ImageBlock windows = filters;
    if (plan_.slices > 1) {
      const int64_t at = slice * slice_elements_ + (group * plan_.outs + out) * 9 * plan_.ins + in;
      windows = Dense(filters, worker.shared + windows_at_ + at * kWordBytes, plan_.ins);
    } else if (!filter_stager_.IsReady(filters)) {
      windows = Dense(filters, worker.own + windows_at_, ins.count);
    }

    const int64_t rows = plan_.block_tiles();
    const Points inputs = PointsAt(worker.own + inputs_at_, plan_.in_step / panel, rows);
    const Points gradients = PointsAt(worker.own + gradients_at_, plan_.out_step / panel, rows);
    const Points sums = PointsAt(worker.own + sums_at_, 1, panel);
    const EvenSplit blocks{plan_.tiles.count(), static_cast<int>(plan_.slices)};
    const int64_t first = blocks.FirstOf(slice), end = blocks.FirstOf(slice + 1);
    for (int64_t block = first; block < end; ++block) {
      const Region tiles = plan_.tiles[block];
      std::byte* const room = worker.own + staged_at_;
      if (const std::array key = {block, group, in};
          std::exchange(worker.transformed, key) != key) {
        TransformInputs(worker.pass, tiles, group, ins, room, inputs);
      }
      TransformGradients(worker.pass, tiles, group, outs, room, gradients);
      for (int64_t o = 0; o < outs.count; o += panel) {
        for (int64_t c = 0; c < ins.count; c += panel) {
          loops_.multiply_over_tiles({.points = plan_.points(),
                                      .rows = panel,
                                      .depth = VolumeOf(tiles),
                                      .left = gradients.From(o * rows),
                                      .right = inputs.From(c * rows),
                                      .sums = sums});
          const int64_t stride = windows.strides[kChannels];
          PixelGrid taps = windows.Grid();
          taps.data = windows.At(o * stride + c);
          const Magnitudes found = loops_.restore_filters(
              sums, {taps, stride, std::min(panel, windows.sizes[kChannels] - o)}, block > first);
          worker.peaks[block].Raise({.terms = found.terms});
          if (plan_.slices == 1 && block + 1 == end) worker.peaks.back().Raise({found.results});
        }
      }
    }
    if (plan_.slices == 1) filter_stager_.Finish(filters, windows);
  }

  // Stores the filter of one output channel, and returns its largest magnitude.
  float AddSlices(const ConvolutionPass& pass, int64_t filter, std::byte* shared) const {
    const int64_t outs = pass.filters.dims[kChannels], group = filter / outs, out = filter % outs;
    const int64_t elements = 9 * plan_.ins;
    std::byte* const room =
        shared + windows_at_ + (group * plan_.outs + out) * elements * kWordBytes;
    auto* const sums = reinterpret_cast<float*>(room);
    for (int64_t slice = 1; slice < plan_.slices; ++slice) {
      std::transform(sums, sums + elements, sums + slice * slice_elements_, sums, std::plus());
    }
    const ImageBlock filters = FiltersOf(pass, group, {0, plan_.ins}, {out, 1});
    stager_.Copy(filters, Dense(filters, room, plan_.ins));
    int32_t largest = 0;
    for (int64_t i = 0; i < elements; ++i) {
      largest = std::max(largest, std::bit_cast<int32_t>(std::abs(sums[i])));
    }
    return std::bit_cast<float>(largest);
  }

  const Stager filter_stager_;  // Its lanes are input channels.
  const int64_t groups_, slice_elements_;
  int64_t peaks_at_, windows_at_, inputs_at_, gradients_at_, staged_at_, sums_at_;
};

}  // namespace

std::unique_ptr<WinogradPass> PlanWinogradFilterPass(const ConvolutionPass& pass, Isa isa,
                                                     int threads) {
  return std::make_unique<FilterPass>(pass, isa, threads);
}

}  // namespace opsnn::cpu
