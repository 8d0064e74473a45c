// A closing layer by itself: a product of tiles of pixels with panels of filters.
#include "backend/cpu/chains/call.h"
#include "backend/cpu/chains/filters.h"
#include "backend/cpu/convolution/image_block.h"
#include "backend/cpu/convolution/unit_queue.h"
#include "backend/cpu/task.h"

namespace opsnn::cpu {
namespace {

// A tile with more inputs than this would leave the L2 cache between panels, so several panels
// take each piece of its depth together.
constexpr int64_t kNearElements = 40 << 10, kPanelsTogether = 8;

// Where a pixel lies in [N, C, H, W], counting the pixels of all images.
int64_t OffsetOf(const TensorView& images, int64_t pixel) {
  const int64_t row = pixel / images.dims[3];
  return kWordBytes *
         (row / images.dims[2] * StepOf(images, 0) + row % images.dims[2] * StepOf(images, 2) +
          pixel % images.dims[3] * StepOf(images, 3));
}

void FindPlaces(const TensorView& images, Interval pixels, ChainPlace* places) {
  const int64_t width = images.dims[3], step = StepOf(images, 3) * kWordBytes;
  for (int64_t pixel = pixels.first; pixel < pixels.end();) {
    const int64_t count = std::min(width - pixel % width, pixels.end() - pixel);
    const int64_t first = OffsetOf(images, pixel);
    for (int64_t i = 0; i < count; ++i) *places++ = static_cast<ChainPlace>(first + i * step);
    pixel += count;
  }
}

class TileTask final : public CpuTask {
 public:
  TileTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        chain_(ChainArguments(call).chain),
        layer_(*chain_.closing),
        loops_(ChainLoopsFor(settings.isa)),
        packed_(chain_, loops_.lanes),
        plan_(PlanTiles(chain_, loops_.lanes, team_)),
        split_{plan_.units, plan_.threads},
        pixels_(chain_.images * layer_.height * layer_.width),
        taps_(TapsOf(layer_, 0, 0, 1)) {
    const ChainArguments arguments(call);
    const int64_t most = CeilDiv(pixels_, plan_.tiles);
    together_ = most * layer_.inputs > kNearElements ? kPanelsTogether : 1;
    if (arguments.inputs.size() > 1 || !arguments.prologue.empty()) {
      // An odd number of cache lines, so that the pixels of a strip do not share a set.
      const int64_t pitch = (CeilDiv(layer_.inputs * kWordBytes, kCacheLine) | 1) * kCacheLine;
      staged_places_ = PlacesOf(1, most, 0, pitch / kWordBytes);
      staged_at_ = own_.Take(most * pitch);
    }
    input_places_at_ = own_.Take(most * sizeof(ChainPlace));
    out_places_at_ = own_.Take(most * sizeof(ChainPlace));
    scratch_bytes_ =
        UnitQueue::BytesFor(split_) + split_.parts * PitchOfShares(own_.bytes(), team_);
  }

  double Flops(const Call& /*call*/) const override { return chain_.Flops(); }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const ChainArguments arguments(call);
    UnitQueue queue(split_, scratch);
    InParallel(split_, [&](int part, int64_t /*first*/, int64_t /*end*/) {
      Run(arguments, queue, part,
          scratch + UnitQueue::BytesFor(split_) + part * PitchOfShares(own_.bytes(), team_));
    });
  }

  void Run(const ChainArguments& arguments, UnitQueue& queue, int part, std::byte* own) const {
    const std::span<const PackedPanel> panels = packed_.closing();
    const int64_t count = std::ssize(panels);
    auto* const out_places = reinterpret_cast<ChainPlace*>(own + out_places_at_);
    DenseSums sums = {{&layer_, nullptr, taps_.data(), {}, {{arguments.out.data(), out_places}}}};
    sums.residual = arguments.residual;
    sums.fetches_out = true;
    int64_t tile = -1;
    std::span<const std::byte> next_inputs;
    const auto together = [&](int64_t unit) { return std::min(together_, count - unit % count); };
    queue.Drain(part, together, [&](Interval units) {
      if (std::exchange(tile, units.first / count) != units.first / count) {
        const Interval pixels = PieceOf(pixels_, plan_.tiles, tile);
        FindPlaces(arguments.out, pixels, out_places);
        sums.inputs = InputsOf(arguments, pixels, own);
        sums.pixels = pixels.count;
        const bool is_last = (tile + 1) * count >= split_.FirstOf(part + 1);
        next_inputs = is_last ? std::span<std::byte>() : MemoryOf(arguments, tile + 1);
      }
      const int64_t first = units.first % count, bytes = std::ssize(next_inputs);
      sums.next_inputs = next_inputs.subspan(bytes * first / count, bytes * units.count / count);
      const PackedPanel& next = panels[units.end() % count];
      MultiplyPanels(loops_, sums, panels.subspan(first, units.count), arguments.packed, 0,
                     FirstRowsOf(next, layer_, arguments.packed));
    });
  }

  // The inputs of a tile, if they are one run of memory that fits the cache beside another.
  std::span<const std::byte> MemoryOf(const ChainArguments& arguments, int64_t tile) const {
    const TensorView& x = arguments.inputs[0];
    const Interval pixels = PieceOf(pixels_, plan_.tiles, tile);
    const int64_t first = OffsetOf(x, pixels.first), bytes = pixels.count * x.dims[1] * kWordBytes;
    const bool is_run = OffsetOf(x, pixels.last()) - first == bytes - x.dims[1] * kWordBytes;
    return {x.data() + first, static_cast<size_t>(is_run && together_ == 1 ? bytes : 0)};
  }

  Pixels InputsOf(const ChainArguments& arguments, Interval pixels, std::byte* own) const {
    auto* const places = reinterpret_cast<ChainPlace*>(own + input_places_at_);
    if (staged_places_.empty()) {
      FindPlaces(arguments.inputs[0], pixels, places);
      return {arguments.inputs[0].data(), places};
    }
    const int64_t area = layer_.height * layer_.width;
    int64_t channel = 0;
    for (const TensorView& x : arguments.inputs) {
      FindPlaces(x, pixels, places);
      for (int64_t done = 0; done < pixels.count;) {
        const int64_t pixel = pixels.first + done;
        const auto vector = [&](size_t k) -> const std::byte* {
          if (k >= arguments.prologue.size()) return nullptr;
          const TensorView& each = arguments.prologue[k];
          return ElementAt(each, pixel / area * StepOf(each, 0) + channel);
        };
        const int64_t count = std::min(area - pixel % area, pixels.count - done);
        loops_.stage({{x.data(), places + done},
                      {own + staged_at_ + channel * kWordBytes, staged_places_.data() + done},
                      count,
                      x.dims[1],
                      vector(0),
                      vector(1),
                      arguments.prologue_activation});
        done += count;
      }
      channel += x.dims[1];
    }
    return {own + staged_at_, staged_places_.data()};
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("tiles", plan_.tiles).Add("panels", std::ssize(packed_.closing())),
            {"A unit is a panel of output channels in one tile of pixels."},
            split_};
  }

  const Chain chain_;
  const ChainLayer& layer_;
  const ChainLoops& loops_;
  const PackedChain packed_;
  const TilePlan plan_;
  const EvenSplit split_;
  const int64_t pixels_;
  const std::vector<ChainPlace> taps_;
  int64_t together_;
  std::vector<ChainPlace> staged_places_;  // Empty if the input is read where it lies.
  ScratchLayout own_;
  int64_t staged_at_ = 0, input_places_at_, out_places_at_;
};

}  // namespace

std::shared_ptr<Task> PlanChainInTiles(const Call& call, const Settings& settings, Device& device) {
  return Plan<TileTask>(call, settings, device);
}

}  // namespace opsnn::cpu
