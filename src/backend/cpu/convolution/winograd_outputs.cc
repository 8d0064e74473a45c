// Winograd's method for a convolution and its input gradient.
#include <memory>

#include "backend/cpu/convolution/packed_filters.h"
#include "backend/cpu/convolution/unit_queue.h"
#include "backend/cpu/convolution/winograd.h"
#include "engine/fused.h"

namespace opsnn::cpu {
namespace {

constexpr int kChannels = ImageBlock::kChannels;

// Whether a result of the epilogue is one of its operands too.
bool UpdatesInPlace(const Call& call) {
  if (call.op->program == nullptr) return false;
  const std::span<const TensorView> tensors = ProgramTensors(call);
  return std::ranges::any_of(tensors.last(call.op->program->outputs.size()), [&](const auto& out) {
    return std::ranges::count(tensors, out.data(), &TensorView::data) > 1;
  });
}

class OutputPass final : public WinogradPass {
 public:
  OutputPass(const ConvolutionPass& pass, int64_t side, const ImageEpilogue* epilogue,
             int filter_param, Isa isa, int threads)
      : WinogradPass(PlanWinogradOutputs(pass.shape(), side, WinogradLoopsFor(isa).panel,
                                         filter_param >= 0, threads),
                     isa),
        epilogue_(epilogue),
        filter_param_(filter_param),
        groups_(pass.output.dims[ImageBlock::kGroups]),
        panels_(plan_.outs / loops_.panel),
        input_bytes_(PointBytes(plan_.ins / loops_.panel, plan_.block_tiles())),
        filter_bytes_(PointBytes(1, plan_.in_step)),
        finishes_(epilogue != nullptr && epilogue->finish() &&
                  stager_.IsReady(epilogue->Output(nullptr))) {
    shared_.Take(UnitQueue::BytesFor(plan_.split));
    peaks_at_ = shared_.Take(pass.output.dims[0] * int64_t{sizeof(Peak)});
    inputs_at_ = plan_.shares_inputs ? shared_.Take(groups_ * plan_.tiles.count() * input_bytes_)
                                     : own_.Take(input_bytes_);
    filters_at_ = own_.Take(filter_param < 0 ? filter_bytes_ : 0);
    staged_at_ =
        own_.Take(std::max(StagedBytes(pass.input), 9 * plan_.in_step * loops_.panel * kWordBytes));
    const int64_t output_bytes = plan_.block_tiles() * side * side * plan_.out_step * kWordBytes;
    sums_at_ = own_.Take(PointBytes(1, plan_.block_tiles()));
    waiting_at_ = own_.Take(epilogue != nullptr ? output_bytes : 0);
    const bool in_place = epilogue == nullptr && stager_.IsReady(ImageBlock::Of(pass.output));
    outputs_at_ = own_.Take(in_place ? 0 : output_bytes);
    bias_at_ = own_.Take(plan_.out_step * kWordBytes);
  }

  int64_t all_filter_bytes() const { return filter_blocks() * filter_bytes_; }

  bool Run(const Call& call, const ConvolutionPass& pass, std::byte* scratch,
           const Team& team) const override {
    const Job job = {call, pass, scratch,
                     filter_param_ >= 0 ? call.tensor(filter_param_, 0).data() : nullptr};
    if (filter_param_ >= 0 && call.param(filter_param_).writes) {
      TransformAllFilters(job, team);
      return true;
    }
    if (plan_.shares_inputs) ShareInputs(job, team);
    // What is updated in place could not be read again, so it waits for a trial.
    return (!UpdatesInPlace(call) || FindAll(job, /*stores=*/false, team)) &&
           FindAll(job, /*stores=*/true, team);
  }

 private:
  struct Job {
    const Call& call;
    const ConvolutionPass& pass;
    std::byte* scratch;
    std::byte* filters;  // All of them, transformed, or else null.
  };

  // Blocks of filters are numbered by group, panel and step of input channels, and blocks of inputs
  // by group and block of tiles. The last is the fastest.
  int64_t filter_blocks() const { return groups_ * panels_ * plan_.in_blocks(); }
  Region TilesOf(int64_t block) const { return plan_.tiles[block % plan_.tiles.count()]; }
  int64_t GroupOf(int64_t block) const { return block / plan_.tiles.count(); }

  Points FiltersAt(std::byte* room) const { return PointsAt(room, 1, plan_.in_step); }
  Points InputsOf(const Job& job, int64_t block, std::byte* own) const {
    std::byte* const room = plan_.shares_inputs ? job.scratch + block * input_bytes_ : own;
    return PointsAt(room + inputs_at_, plan_.ins / loops_.panel, plan_.block_tiles());
  }
  Peak* PeaksOf(const Job& job) const { return reinterpret_cast<Peak*>(job.scratch + peaks_at_); }

  ImageBlock PlainFilters(const Job& job, int64_t block) const {
    const ImageBlock all = ImageBlock::Of(job.pass.filters);
    const int64_t panel = block / plan_.in_blocks();
    const int64_t in = block % plan_.in_blocks() * plan_.in_step;
    const int64_t out = panel % panels_ * loops_.panel;
    return all.Part({Interval::Clipped(in, in + plan_.in_step, all.sizes[0]), {}, {0, 3}, {0, 3}},
                    {panel / panels_, 1},
                    Interval::Clipped(out, out + loops_.panel, all.sizes[kChannels]));
  }

  void TransformFilters(const Job& job, int64_t block, std::byte* own, const Points& to) const {
    const ImageBlock filters = stager_.ToRead(PlainFilters(job, block), own + staged_at_);
    PixelGrid taps = filters.Grid();
    if (job.pass.windows[1].transposed) {
      taps = {filters.At(2 * (taps.row_stride + taps.column_stride)), -taps.row_stride,
              -taps.column_stride};
    }
    const int64_t count = filters.sizes[0];
    loops_.For(plan_.side).transform_filters({taps, filters.strides[0], count}, to);
    for (int64_t point = 0; point < plan_.points() && count < plan_.in_step; ++point) {
      float* const rows = to.data + point * to.point_stride;
      std::fill(rows + count * loops_.panel, rows + to.panel_stride, 0.0F);
    }
  }

  void TransformAllFilters(const Job& job, const Team& team) const {
    const auto work = [&](int part, int64_t first, int64_t end) {
      for (int64_t block = first; block < end; ++block) {
        TransformFilters(job, block, OwnScratch(job.scratch, part),
                         FiltersAt(job.filters + block * filter_bytes_));
      }
    };
    team(SplitEvenly(filter_blocks(), 1, plan_.split.parts), std::cref(work));
  }

  void ShareInputs(const Job& job, const Team& team) const {
    const int64_t panel = loops_.panel, panels = plan_.ins / panel;
    const auto work = [&](int part, int64_t first, int64_t end) {
      std::byte* const own = OwnScratch(job.scratch, part);
      for (int64_t count = 0; first < end; first += count) {
        const int64_t block = first / panels, skipped = first % panels;
        const Points to = InputsOf(job, block, own);
        count = std::min(end - first, panels - skipped);
        TransformInputs(job.pass, TilesOf(block), GroupOf(block), {skipped * panel, count * panel},
                        own + staged_at_, to.From(skipped * to.panel_stride));
      }
    };
    team(SplitEvenly(groups_ * plan_.tiles.count() * panels, 1, plan_.split.parts),
         std::cref(work));
  }

  bool FindAll(const Job& job, bool stores, const Team& team) const {
    const std::span peaks(PeaksOf(job), job.pass.output.dims[0]);
    std::uninitialized_value_construct(peaks.begin(), peaks.end());
    UnitQueue queue(plan_.split, job.scratch);
    const int64_t per_block = plan_.out_blocks();
    // A thread takes the rest of a block, so that no other transforms the same inputs.
    const auto together = [&](int64_t unit) {
      const bool plentiful = plan_.split.units >= 8 * per_block * plan_.split.parts;
      return plentiful ? per_block - unit % per_block : 1;
    };
    const auto work = [&](int part, int64_t /*first*/, int64_t /*end*/) {
      std::byte* const own = OwnScratch(job.scratch, part);
      int64_t transformed = -1;
      queue.Drain(part, together, [&](Interval units) {
        const int64_t block = units.first / per_block;
        if (!plan_.shares_inputs && std::exchange(transformed, block) != block) {
          TransformInputs(job.pass, TilesOf(block), GroupOf(block), {0, plan_.ins},
                          own + staged_at_, InputsOf(job, block, own));
        }
        for (int64_t unit = units.first; unit < units.end(); ++unit) {
          FindOutputs(job, block, unit % per_block * plan_.out_step, stores, own);
        }
      });
    };
    team(plan_.split, std::cref(work));
    return std::ranges::all_of(peaks, [](const Peak& peak) {
      return IsExactEnough(peak.value().results, peak.value().terms);
    });
  }

  void FindOutputs(const Job& job, int64_t block, int64_t first, bool stores,
                   std::byte* own) const {
    const ImageBlock all =
        finishes_ ? epilogue_->Output(&job.call) : ImageBlock::Of(job.pass.output);
    const Region tiles = TilesOf(block);
    const OutputTile tile = {
        PixelsOf(tiles, all),
        {GroupOf(block), 1},
        Interval::Clipped(first, first + plan_.out_step, all.sizes[kChannels])};
    const bool runs_program = epilogue_ != nullptr && !finishes_;
    const ImageBlock output = runs_program
                                  ? epilogue_->PlaceOfSums(job.call, tile, own + waiting_at_)
                                  : all.Part(tile.pixels, tile.groups, tile.channels);
    const ImageBlock written = stores ? stager_.ToWrite(output, own + outputs_at_)
                                      : stager_.Room(output, own + outputs_at_);
    const std::byte* bias = nullptr;
    if (job.pass.bias) {
      const ImageBlock row = ImageBlock::Of(*job.pass.bias).Part({}, tile.groups, tile.channels);
      bias = stager_.ToRead(row, own + bias_at_).data;
    }
    const Points sums = PointsAt(own + sums_at_, 1, plan_.block_tiles());
    for (int64_t done = 0; done < tile.channels.count; done += loops_.panel) {
      Multiply(job, block, GroupOf(block) * panels_ + (first + done) / loops_.panel, own, sums);
      ForEachImage(written, tiles, [&](TiledImage image, int64_t number, int64_t first_tile) {
        image.pixels.data += done * kWordBytes;
        std::optional<Finish> finish;
        if (finishes_ && stores) {
          const int64_t channel = GroupOf(block) * all.sizes[kChannels] + first + done;
          finish = epilogue_->finish()->At(ProgramTensors(job.call), channel, image.pixels.data);
        }
        PeaksOf(job)[number].Raise(
            loops_.For(plan_.side)
                .restore_outputs(sums.From(first_tile * loops_.panel), image,
                                 bias != nullptr ? bias + done * kWordBytes : nullptr,
                                 finish ? &*finish : nullptr));
      });
    }
    if (!stores) return;
    stager_.Finish(output, written);
    if (runs_program) epilogue_->Run(job.call, tile, output);
  }

  void Multiply(const Job& job, int64_t block, int64_t panel, std::byte* own,
                const Points& sums) const {
    const Points inputs = InputsOf(job, block, own);
    for (int64_t step = 0; step < plan_.in_blocks(); ++step) {
      const int64_t done = step * plan_.in_step, filter_block = panel * plan_.in_blocks() + step;
      PointProducts products = {
          .points = plan_.points(),
          .rows = VolumeOf(TilesOf(block)),
          .depth = std::min(plan_.in_step, plan_.ins - done),
          .left = inputs.From(done / loops_.panel * inputs.panel_stride),
          .right = FiltersAt(job.filters != nullptr ? job.filters + filter_block * filter_bytes_
                                                    : own + filters_at_),
          .sums = sums,
          .accumulates = step > 0};
      products.upcoming = products.right.data + products.right.point_stride;
      products.upcoming_bytes = products.right.point_stride * kWordBytes;
      if (job.filters == nullptr) {
        TransformFilters(job, filter_block, own, products.right);
        ExpectPlainFilters(job, filter_block, products);
      }
      loops_.multiply_over_channels(products);
    }
  }

  // Where a panel's filters are one run of memory, each step prefetches its share of the next.
  void ExpectPlainFilters(const Job& job, int64_t filter_block, PointProducts& products) const {
    const int64_t steps = plan_.in_blocks(), step = filter_block % steps;
    const int64_t next = filter_block - step + steps, elements = 9 * job.pass.filters.dims[0];
    if (next == filter_blocks() || job.pass.filters.strides[kChannels] != elements) return;
    const ImageBlock filters = PlainFilters(job, next);
    const int64_t share = elements * filters.sizes[kChannels] / steps;
    products.upcoming = filters.At(step * share);
    products.upcoming_bytes = CeilDiv(share * SizeOf(filters.dtype), plan_.points());
  }

  const ImageEpilogue* const epilogue_;
  const int filter_param_;
  const int64_t groups_, panels_;
  const int64_t input_bytes_, filter_bytes_;  // Of a block.
  const bool finishes_;                       // The loops apply the epilogue themselves.
  int64_t peaks_at_, inputs_at_, filters_at_;
  int64_t staged_at_, sums_at_, waiting_at_, outputs_at_, bias_at_;
};

}  // namespace

std::unique_ptr<WinogradPass> PlanWinogradOutputPass(const Call& call, const ConvolutionPass& pass,
                                                     int64_t side, const ImageEpilogue* epilogue,
                                                     Isa isa, int threads) {
  return std::make_unique<OutputPass>(pass, side, epilogue, TransformedFiltersParamOf(call), isa,
                                      threads);
}

int64_t TransformedFilterBytes(const ConvolutionPass& pass, int64_t side, Isa isa) {
  return OutputPass(pass, side, nullptr, -1, isa, 1).all_filter_bytes();
}

}  // namespace opsnn::cpu
