#include "tiling/chain.h"

namespace opsnn {
namespace {

// In elements. What a band reads and writes shares the L2 cache with the filters that pass through.
constexpr int64_t kBandElements = 96 << 10, kMostRowElements = 256 << 10;
constexpr int64_t kTileElements = 32 << 10;
// Fewer pixels than these do not hide the fetching of filters from memory.
constexpr int64_t kLeastTilePixels = 98, kMostTilePixels = 256;

// Costs, in multiply-adds, of an element: finishing it, copying it, fetching it from afar, and
// handing it from one pass to the next, and so perhaps to another core.
constexpr double kFinishCost = 4, kCopyCost = 2, kFetchCost = 4, kHandOverCost = 16;
// Of starting a panel, and the least that repays a thread.
constexpr double kPanelCost = 1e3, kWorkPerThread = 1 << 16;

double CostOfRow(const std::optional<ChainLayer>& layer) {
  return layer ? 1.0 * layer->width * layer->channels * (layer->depth() + kFinishCost) : 0;
}

double FiltersOf(const std::optional<ChainLayer>& layer) {
  return layer ? 1.0 * layer->channels * layer->depth() : 0;
}

double FiltersOf(const Chain& chain) {
  return FiltersOf(chain.opening) + FiltersOf(chain.spatial) + FiltersOf(chain.closing);
}

int ThreadsFor(const Chain& chain, int threads) {
  const double work = chain.Flops() / 2 + kFetchCost * FiltersOf(chain);
  return static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));
}

}  // namespace

double Chain::Flops() const {
  double flops = 0;
  for (const std::optional<ChainLayer>& layer : {opening, spatial, closing}) {
    if (layer) flops += 2.0 * images * layer->height * layer->width * FiltersOf(layer);
  }
  return flops;
}

std::vector<Interval> PanelsOf(int64_t channels, int64_t lanes) {
  std::vector<Interval> panels;
  for (int64_t first = 0; first < channels; first = panels.back().end()) {
    const int64_t left = channels - first;
    panels.push_back({first, left <= 2 * lanes ? left : left < 3 * lanes ? lanes : 2 * lanes});
  }
  return panels;
}

std::vector<Interval> BlocksOf(const Chain& chain, int64_t lanes) {
  const int64_t channels = chain.first().channels;
  const int64_t group = chain.spatial ? chain.spatial->inputs : 1;
  if (group <= lanes) return PanelsOf(channels, lanes);
  std::vector<Interval> blocks;
  for (int64_t first = 0; first < channels; first += group) blocks.push_back({first, group});
  return blocks;
}

std::optional<BandPlan> PlanBands(const Chain& chain, int64_t lanes, int threads) {
  threads = ThreadsFor(chain, threads);
  const ChainLayer &first = chain.first(), &last = chain.last();
  const Window down = chain.spatial ? chain.spatial->down : Window{};
  const int64_t shared_rows = down.extent() - down.stride, height = last.height;
  const std::vector<Interval> blocks = BlocksOf(chain, lanes);
  const int64_t width = chain.opening ? first.width : chain.width;

  // For each row of the result.
  int64_t held = chain.spatial ? down.stride * width * blocks[0].count : 1;
  if (chain.opening) held += down.stride * first.down.stride * chain.width * first.inputs;
  held += last.width * (first.channels + (chain.closing ? last.channels : 0));
  if (held > kMostRowElements) return std::nullopt;
  if (!chain.closing && height * last.width <= kMostTilePixels) held -= last.width * first.channels;
  const int64_t most_rows = std::max<int64_t>(kBandElements / held, 1);

  const double copying = kCopyCost * width * first.channels;
  const double filling = chain.opening ? CostOfRow(chain.opening) : copying;
  const double row = down.stride * filling + CostOfRow(chain.spatial) + CostOfRow(chain.closing);
  std::optional<BandPlan> best;
  const int64_t fewest = CeilDiv(height, most_rows);
  for (int64_t bands = fewest; bands <= std::min(height, fewest + threads); ++bands) {
    for (const bool rolls : {true, false}) {
      if (!rolls && chain.closing) continue;
      const int64_t pieces = rolls ? 1 : std::ssize(blocks), units = chain.images * bands * pieces;
      const int64_t most = CeilDiv(units, threads);
      const double share = 1.0 * most / pieces;  // In bands.
      const double rows = 1.0 * CeilDiv(most * height, bands) / pieces;
      const double starts = rolls ? CeilDiv(most, bands) : share;
      double cost = rows * row + share * (FiltersOf(chain) + kPanelCost * blocks.size());
      if (bands > 1) cost += shared_rows * (starts * filling + (share - starts) * 2 * copying);
      // The layers before and after are cut by rows.
      if (chain.images * bands < threads) cost += kFetchCost * rows * last.width * last.channels;
      if (best && cost >= best->cost) continue;
      best = {bands, rolls, units, static_cast<int>(std::min<int64_t>(threads, units)), cost};
    }
  }
  return best;
}

bool ClosesInBands(const Chain& chain, int64_t lanes, int threads) {
  Chain front = chain;
  front.closing.reset();
  const ChainLayer& closing = *chain.closing;
  const Chain back = {chain.images, {}, {}, closing, closing.height, closing.width};
  const std::optional<BandPlan> together = PlanBands(chain, lanes, threads);
  const std::optional<BandPlan> apart = PlanBands(front, lanes, threads);
  if (!together || !apart) return false;
  const double between = 1.0 * chain.images * closing.height * closing.width * closing.inputs;
  return together->cost <= apart->cost + PlanTiles(back, lanes, threads).cost + kWorkPerThread +
                               kHandOverCost * between / apart->threads;
}

TilePlan PlanTiles(const Chain& chain, int64_t lanes, int threads) {
  threads = ThreadsFor(chain, threads);
  const ChainLayer& layer = *chain.closing;
  const int64_t pixels = chain.images * layer.height * layer.width;
  const int64_t panels = CeilDiv(layer.channels, 2 * lanes);
  const int64_t fewest =
      CeilDiv(pixels, std::clamp(kTileElements / layer.inputs, kLeastTilePixels, kMostTilePixels));
  std::optional<TilePlan> best;
  for (int64_t tiles = fewest; tiles <= std::min(pixels, fewest + threads); ++tiles) {
    const int64_t units = tiles * panels, most = CeilDiv(units, threads);
    const double tile = 1.0 * pixels / tiles, width = 2.0 * lanes;
    // A thread reads the inputs of each tile that it has a share in.
    const double cost = most * (tile * width * (layer.inputs + kFinishCost) + kPanelCost +
                                kFetchCost * width * layer.inputs) +
                        kFetchCost * CeilDiv(most, panels) * tile * layer.inputs;
    if (best && cost >= best->cost) continue;
    best = {tiles, units, static_cast<int>(std::min<int64_t>(threads, units)), cost};
  }
  return *best;
}

}  // namespace opsnn
