// A chain with a window, a band of rows at a time. For each block of channels, the opening layer or
// a copy fills a small padded image, the window's source, and the spatial layer reads it from the
// L1 cache. Its results wait in the L2 cache for the closing layer.
#include <cstring>

#include "backend/cpu/chains/call.h"
#include "backend/cpu/chains/filters.h"
#include "backend/cpu/convolution/image_block.h"
#include "backend/cpu/convolution/unit_queue.h"
#include "backend/cpu/task.h"

namespace opsnn::cpu {
namespace {

// The rows that some positions read, padding included.
Interval ReachOf(const Window& window, Interval positions) {
  return {positions.first * window.stride - window.padding,
          window.Reach(positions.count, window.size)};
}

Interval Inside(Interval rows, int64_t height) {
  return Interval::Clipped(rows.first, rows.end(), height);
}

int64_t PaddedWidth(const ChainLayer& layer, int64_t width) {
  return std::max(ReachOf(layer.across, {0, layer.width}).count, layer.across.padding + width);
}

// Where a layer reads and writes, from the first row of a band on.
struct Tables {
  std::vector<ChainPlace> taps, inputs, outputs;
};

class BandTask final : public CpuTask {
 public:
  BandTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings),
        chain_(ChainArguments(call).chain),
        loops_(ChainLoopsFor(settings.isa)),
        copier_(settings.isa),
        packed_(chain_, loops_.lanes),
        plan_(*PlanBands(chain_, loops_.lanes, team_)),
        split_{plan_.units, plan_.threads},
        down_(chain_.spatial ? chain_.spatial->down : Window{}),
        height_(chain_.opening ? chain_.opening->height : chain_.height),
        width_(chain_.opening ? chain_.opening->width : chain_.width) {
    const ChainArguments arguments(call);
    const TensorView &x = arguments.inputs[0], &out = arguments.out;
    const ChainLayer& last = chain_.last();
    const int64_t rows = CeilDiv(last.height, plan_.bands),
                  source_rows = ReachOf(down_, {0, rows}).count;
    if (chain_.opening && !chain_.opening->is_pointwise()) {
      PlanPicture(x, source_rows);
    } else {
      filling_.inputs =
          PlacesOf(std::min(source_rows, height_), width_, StepOf(x, 2), StepOf(x, 3));
      if (chain_.opening) filling_.taps = TapsOf(*chain_.opening, 0, 0, 1);
    }
    if (chain_.spatial) PlanSource(rows, source_rows);
    if (chain_.closing) {
      const int64_t pitch = RoundUp(chain_.closing->inputs, loops_.lanes);
      closing_.taps = TapsOf(*chain_.closing, 0, 0, 1);
      spatial_.outputs = closing_.inputs = PlacesOf(1, rows * last.width, 0, pitch);
      between_at_ = own_.Take(rows * last.width * pitch * kWordBytes);
    }
    (chain_.closing   ? closing_
     : chain_.spatial ? spatial_
                      : filling_)
        .outputs = PlacesOf(rows, last.width, StepOf(out, 2), StepOf(out, 3));
    scratch_bytes_ =
        UnitQueue::BytesFor(split_) + split_.parts * PitchOfShares(own_.bytes(), team_);
  }

  double Flops(const Call& /*call*/) const override { return chain_.Flops(); }

 private:
  class Worker;

  // An opening window reads a padded copy of its input, which keeps the order of the axes.
  void PlanPicture(const TensorView& x, int64_t rows) {
    const ChainLayer& layer = *chain_.opening;
    const int64_t height = ReachOf(layer.down, {0, rows}).count,
                  width = PaddedWidth(layer, chain_.width);
    picture_.across = x.strides[1] == 1 ? layer.inputs : 1;
    picture_.down = width * picture_.across;
    picture_.channel = x.strides[1] == 1 ? 1 : height * width;
    picture_.bytes = height * width * layer.inputs * kWordBytes;
    picture_.at = own_.Take(picture_.bytes);
    filling_.taps = TapsOf(layer, picture_.down, picture_.across, picture_.channel);
    filling_.inputs = PlacesOf(rows, width_, layer.down.stride * picture_.down,
                               layer.across.stride * picture_.across);
  }

  void PlanSource(int64_t rows, int64_t source_rows) {
    const ChainLayer& layer = *chain_.spatial;
    slides_ = Slides(layer, loops_.lanes);
    const int64_t pixel = slides_ ? 2 * loops_.lanes : layer.inputs,
                  row = PaddedWidth(layer, width_) * pixel;
    source_ = {.row = row * kWordBytes,
               .margin = layer.across.padding * pixel * kWordBytes,
               .rows = source_rows};
    source_.at = own_.Take(source_rows * source_.row);
    filling_.outputs = PlacesOf(source_rows, width_, row, pixel);
    spatial_.inputs =
        PlacesOf(rows, layer.width, layer.down.stride * row, layer.across.stride * pixel);
    ChainLayer window = layer;
    if (slides_) window.inputs = 1;
    spatial_.taps = TapsOf(window, row, pixel, 1);
    if (plan_.rolls && plan_.bands > 1 && plan_.units > plan_.threads) {
      kept_rows_ = down_.extent() - down_.stride;
      kept_at_ = own_.Take(std::ssize(packed_.blocks()) * kept_rows_ * source_.row);
    }
  }

  void Compute(const Call& call, std::byte* scratch) override;

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("bands", plan_.bands).Add("blocks", std::ssize(packed_.blocks())),
            {plan_.rolls ? "A unit is a band of rows of one image."
                         : "A unit is a block of channels in a band of rows of one image."},
            split_};
  }

  const Chain chain_;
  const ChainLoops& loops_;
  const BlockCopier copier_;
  const PackedChain packed_;
  const BandPlan plan_;
  const EvenSplit split_;
  const Window down_;
  const int64_t height_, width_;  // Of the window's source, without its padding.
  bool slides_ = false;
  Tables filling_, spatial_, closing_;

  ScratchLayout own_;
  struct {
    int64_t at, bytes;
    int64_t down, across, channel;  // In elements.
  } picture_ = {};
  struct {
    int64_t at, row, margin;  // In bytes.
    int64_t rows;
  } source_ = {};
  int64_t kept_at_ = 0, kept_rows_ = 0, between_at_ = 0;
};

class BandTask::Worker {
 public:
  Worker(const BandTask& task, const ChainArguments& arguments, std::byte* own)
      : task_(task),
        chain_(task.chain_),
        arguments_(arguments),
        x_(arguments.inputs[0]),
        own_(own),
        source_(own + task.source_.at) {
    std::memset(source_, 0, task.source_.rows * task.source_.row);
  }

  void Run(int64_t unit) {
    const int64_t blocks = std::ssize(task_.packed_.blocks());
    if (!task_.plan_.rolls) {
      if (unit / blocks != band_) StartBand(unit / blocks);
      return RunBlock(unit % blocks);
    }
    StartBand(unit);
    for (int64_t block = 0; block < blocks; ++block) RunBlock(block);
    if (chain_.closing) Close();
  }

 private:
  // Bands are counted over all images.
  void StartBand(int64_t band) {
    const int64_t bands = task_.plan_.bands;
    const bool is_first = band_ < 0;
    inherited_ = !is_first && band == band_ + 1 && band % bands != 0 ? task_.kept_rows_ : 0;
    band_ = band;
    image_ = band / bands;
    rows_ = PieceOf(chain_.last().height, bands, band % bands);
    reach_ = ReachOf(task_.down_, rows_);
    filled_ = Inside({reach_.first + inherited_, reach_.count - inherited_}, task_.height_);
    for (int64_t row = 0; row < reach_.count && !is_first; ++row) {
      const bool is_padding = reach_.first + row < 0 || reach_.first + row >= task_.height_;
      if (is_padding) std::memset(SourceRow(row), 0, task_.source_.row);
    }
    if (filled_.count == 0) return;
    inputs_ = task_.picture_.bytes > 0 ? CopyPicture(is_first) : RowOf(x_, filled_.first);
  }

  std::byte* CopyPicture(bool is_first) const {
    const auto& picture = task_.picture_;
    const ChainLayer& layer = *chain_.opening;
    const Interval reach = ReachOf(layer.down, filled_), rows = Inside(reach, chain_.height);
    std::byte* const room = own_ + picture.at;
    if (is_first || rows != reach) std::memset(room, 0, picture.bytes);
    if (rows.count == 0) return room;
    Axes<2> axes;
    axes.Add(layer.inputs, {picture.channel, x_.strides[1]});
    axes.Add(chain_.width, {picture.across, x_.strides[3]});
    axes.Add(rows.count, {picture.down, x_.strides[2]});
    const int64_t corner =
        (rows.first - reach.first) * picture.down + layer.across.padding * picture.across;
    task_.copier_.Copy(axes, {room + corner * kWordBytes, kFloat32},
                       {RowOf(x_, rows.first), kFloat32});
    return room;
  }

  void RunBlock(int64_t number) const {
    const PackedChain::Block& block = task_.packed_.blocks()[number];
    if (!chain_.spatial) return Open(block, RowOf(arguments_.out, rows_.first), 0);
    const int64_t kept_bytes = task_.kept_rows_ * task_.source_.row;
    std::byte* const kept = own_ + task_.kept_at_ + number * kept_bytes;
    if (inherited_ > 0) std::memcpy(source_, kept, kept_bytes);
    if (filled_.count > 0) {
      std::byte* const to = SourceRow(filled_.first - reach_.first) + task_.source_.margin;
      chain_.opening ? Open(block, to, block.channels.first) : CopyBlock(block, to);
    }
    if (kept_bytes > 0 && rows_.end() < chain_.last().height) {
      std::memcpy(kept, SourceRow(reach_.count - task_.kept_rows_), kept_bytes);
    }
    std::byte* const out =
        chain_.closing ? own_ + task_.between_at_ : RowOf(arguments_.out, rows_.first);
    DenseSums sums = SumsOf(*chain_.spatial, task_.spatial_, source_, out, rows_.count);
    if (!task_.slides_) {
      sums.fetches_out = !chain_.closing;
      return MultiplyPanels(task_.loops_, sums, block.spatial, arguments_.packed, 0,
                            After(block.spatial.back(), *chain_.spatial));
    }
    const PackedPanel& panel = block.spatial[0];
    sums.panel = arguments_.packed + panel.at;
    sums.out.data += panel.channels.first * kWordBytes;
    sums.out.second = panel.second;
    task_.loops_.slide(sums);
  }

  // Channel `origin` goes to `to`.
  void Open(const PackedChain::Block& block, std::byte* to, int64_t origin) const {
    const DenseSums sums = SumsOf(*chain_.opening, task_.filling_, inputs_, to, filled_.count);
    PackedPanel panel = block.opening[0];
    panel.second = SecondInSource(panel);
    MultiplyPanels(task_.loops_, sums,
                   task_.slides_ ? std::span(&panel, 1) : std::span(block.opening),
                   arguments_.packed, origin, After(block.opening.back(), *chain_.opening));
  }

  void CopyBlock(const PackedChain::Block& block, std::byte* to) const {
    for (const PackedPanel& panel : block.spatial) {
      const int64_t channel = panel.channels.first;
      task_.loops_.copy(
          {{to + (channel - block.channels.first) * kWordBytes, task_.filling_.outputs.data()},
           SecondInSource(panel)},
          {{inputs_ + channel * kWordBytes, task_.filling_.inputs.data()}, panel.second},
          filled_.count * task_.width_);
    }
  }

  void Close() const {
    std::byte* const out = RowOf(arguments_.out, rows_.first);
    DenseSums sums =
        SumsOf(*chain_.closing, task_.closing_, own_ + task_.between_at_, out, rows_.count);
    if (arguments_.residual != nullptr)
      sums.residual = arguments_.residual + (out - arguments_.out.data());
    sums.fetches_out = true;
    MultiplyPanels(task_.loops_, sums, task_.packed_.closing(), arguments_.packed, 0, {});
  }

  static DenseSums SumsOf(const ChainLayer& layer, const Tables& tables, std::byte* inputs,
                          std::byte* out, int64_t rows) {
    return {{&layer,
             nullptr,
             tables.taps.data(),
             {inputs, tables.inputs.data()},
             {{out, tables.outputs.data()}},
             rows * layer.width}};
  }

  // The sliding loop wants the vectors of a pixel apart, even where their channels overlap.
  int64_t SecondInSource(const PackedPanel& panel) const {
    return task_.slides_ && panel.second != 0 ? panel.row_bytes / 2 : panel.second;
  }

  // What is packed after a panel, up to the size of a block.
  std::span<const std::byte> After(const PackedPanel& panel, const ChainLayer& layer) const {
    const int64_t end = panel.at + (kRowsBeforeTaps + layer.depth()) * panel.row_bytes;
    const int64_t depth =
        chain_.first().depth() + (chain_.opening && task_.slides_ ? chain_.spatial->depth() : 0);
    const int64_t bytes =
        std::min((2 * kRowsBeforeTaps + depth) * panel.row_bytes, task_.packed_.bytes() - end);
    return {arguments_.packed + end, static_cast<size_t>(bytes)};
  }

  std::byte* RowOf(const TensorView& images, int64_t row) const {
    return ElementAt(images, image_ * StepOf(images, 0) + row * StepOf(images, 2));
  }
  std::byte* SourceRow(int64_t row) const { return source_ + row * task_.source_.row; }

  const BandTask& task_;
  const Chain& chain_;
  const ChainArguments& arguments_;
  const TensorView& x_;
  std::byte *const own_, *const source_;

  int64_t band_ = -1, image_ = 0;
  Interval rows_;  // Of the result.
  // Of the source: the rows that are read, how many of them the band before left, and the others
  // that are no padding.
  Interval reach_;
  int64_t inherited_ = 0;
  Interval filled_;
  std::byte* inputs_ = nullptr;  // What those are made from.
};

void BandTask::Compute(const Call& call, std::byte* scratch) {
  const ChainArguments arguments(call);
  UnitQueue queue(split_, scratch);
  InParallel(split_, [&](int part, int64_t /*first*/, int64_t /*end*/) {
    Worker worker(
        *this, arguments,
        scratch + UnitQueue::BytesFor(split_) + part * PitchOfShares(own_.bytes(), team_));
    queue.Drain(
        part, [](int64_t /*unit*/) { return 1; }, [&](Interval units) { worker.Run(units.first); });
  });
}

}  // namespace

std::shared_ptr<Task> PlanChainInBands(const Call& call, const Settings& settings, Device& device) {
  return Plan<BandTask>(call, settings, device);
}

}  // namespace opsnn::cpu
