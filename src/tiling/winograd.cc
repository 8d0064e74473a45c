#include "tiling/winograd.h"

#include <bit>

namespace opsnn {
namespace {

// With more, even the smallest block of tiles would outgrow its workspace.
constexpr int64_t kLeastChannels = 16, kMostChannels = 4096;
// A smaller pass has too little to gain for the precision that it would give up.
constexpr double kLeastFlops = 4e6;

// What other work costs, in multiply-adds. For each point: transforming a channel of a tile,
// fetching a transformed filter from memory, and making one. For each window: copying it.
constexpr double kTileCost = 14, kFetchCost = 11.5, kFilterCost = 6, kWindowCost = 90;

// In elements. Transformed tiles are best kept in the L2 cache. The others bound the workspace.
constexpr int64_t kCachedElements = 72 << 10;
constexpr int64_t kOwnElements = 400 << 10;
constexpr int64_t kSharedElements = 3 << 20;

// Short sums are more exact, and their right operand stays in the L1 cache.
constexpr int64_t kChannelsInOneSum = 64, kTilesInOneSum = 128;
// The tiles of a block. Filters are fetched or transformed again for each block.
constexpr int64_t kCachedTiles = 32, kTilesToFetchFilters = 64, kTilesToMakeFilters = 128;
constexpr int64_t kFewestTiles = 4;
constexpr int64_t kWidestUnit = 64, kUnitsPerThread = 8;

// Filters are sliced until there could be so many units of kNarrowestFilters channels each way.
constexpr int64_t kEnoughUnits = 64, kNarrowestFilters = 32, kWidestFilters = 128;

RegionSizes TilesOf(const ConvolutionShape& shape, int64_t side) {
  const RegionSizes& pixels = shape.pixels;
  return {pixels[0], pixels[1], CeilDiv(pixels[2], side), CeilDiv(pixels[3], side)};
}

bool HasWinogradWindows(const ConvolutionShape& shape) {
  const auto is = [](const Window& window, int64_t size) {
    return window.size == size && window.stride == 1 && window.padding < size &&
           (window.dilation == 1 || size == 1);
  };
  return is(shape.windows[0], 1) && is(shape.windows[1], 3) && is(shape.windows[2], 3) &&
         shape.inputs[1] == shape.pixels[1];
}

// The costs are in multiply-adds for each pair of an input and an output channel.
double DirectCost(const ConvolutionShape& shape) {
  double cost = 1.0 * shape.pixels[0] * shape.pixels[1];
  for (const int axis : {2, 3}) {
    double taps = 0;
    shape.windows[axis - 1].ForEachStretch(
        {0, shape.pixels[axis]}, {0, 3}, shape.inputs[axis],
        [&](const Stretch& each) { taps += 1.0 * each.positions * each.taps; });
    cost *= taps;
  }
  return cost;
}

double WinogradCost(const ConvolutionShape& shape, int64_t side, bool has_transformed_filters) {
  const double ins = shape.taps[0], outs = shape.channels, tiles = VolumeOf(TilesOf(shape, side));
  const double filled = RoundUp(shape.taps[0], kLeastChannels) / ins *
                        (RoundUp(shape.channels, kLeastChannels) / outs);
  const double products = tiles * (filled + kTileCost * (1 / ins + 1 / outs));
  return has_transformed_filters ? PointsOf(side) * std::max(products, kFetchCost)
                                 : PointsOf(side) * (products + kFilterCost) + kWindowCost;
}

bool IsEven(int64_t units, int threads) { return 8 * units >= 7 * RoundUp(units, threads); }

int64_t HalfOf(int64_t channels, int64_t panel) { return RoundUp(CeilDiv(channels, 2), panel); }

// Equal steps of whole panels.
int64_t EqualStep(int64_t channels, int64_t most, int64_t panel) {
  return RoundUp(CeilDiv(channels, CeilDiv(channels, most)), panel);
}

}  // namespace

int64_t PickWinogradSide(const ConvolutionShape& shape, bool has_transformed_filters,
                         double direct_speed) {
  const auto [fewer, more] = std::minmax(shape.taps[0], shape.channels);
  if (shape.float64 || fewer < kLeastChannels || more > kMostChannels ||
      shape.Flops() < kLeastFlops || VolumeOf(shape.pixels) == 0 || !HasWinogradWindows(shape)) {
    return 0;
  }
  const auto cost = [&](int64_t side) {
    return WinogradCost(shape, side, has_transformed_filters);
  };
  const int64_t side = !shape.finds_filters && cost(2) < cost(4) ? 2 : 4;
  return cost(side) < 0.85 * DirectCost(shape) / direct_speed ? side : 0;
}

WinogradPlan PlanWinogradOutputs(const ConvolutionShape& shape, int64_t side, int64_t panel,
                                 bool has_transformed_filters, int threads) {
  WinogradPlan plan = {
      .side = side, .ins = RoundUp(shape.taps[0], panel), .outs = RoundUp(shape.channels, panel)};
  plan.in_step = EqualStep(plan.ins, kChannelsInOneSum, panel);
  plan.out_step = EqualStep(plan.outs, kWidestUnit, panel);
  const RegionSizes tiles = TilesOf(shape, side);
  const int64_t tile_elements = plan.points() * plan.ins;
  const bool fit_cache = kCachedElements / tile_elements >= kCachedTiles;
  const int64_t wanted = !has_transformed_filters ? kTilesToMakeFilters
                         : fit_cache              ? kCachedTiles
                                                  : kTilesToFetchFilters;
  plan.tiles =
      BlockGrid::InRows(tiles, std::clamp(kOwnElements / tile_elements, kFewestTiles, wanted));

  // Narrow units cost little, and let a thread that is done help the others. Few tiles cost more.
  const auto blocks = [&] { return plan.tiles.count() * shape.groups; };
  const auto units = [&] { return blocks() * plan.out_blocks(); };
  while (plan.out_step > panel && units() < kUnitsPerThread * threads) {
    plan.out_step = HalfOf(plan.out_step, panel);
  }
  // AVX-512's wide panels give half as many units, so its blocks may be half as large.
  const int64_t fewest = panel > 16 ? kFewestTiles / 2 : kFewestTiles;
  while (plan.block_tiles() > fewest && !IsEven(units(), threads)) {
    plan.tiles = BlockGrid::InRows(tiles, plan.block_tiles() - 1);
  }
  plan.split = SplitEvenly(units(), 1, threads);
  // Reading what another core wrote is slow. It pays if each thread has few channels, and saves
  // copies of a block that is far too large for the L2 cache anyway.
  const int64_t block_elements = plan.block_tiles() * tile_elements;
  plan.shares_inputs =
      blocks() < threads && blocks() * block_elements <= kSharedElements &&
      (blocks() * plan.outs < kWidestUnit * threads || block_elements > 4 * kCachedElements);
  return plan;
}

WinogradPlan PlanWinogradFilters(const ConvolutionShape& shape, int64_t panel, int threads) {
  WinogradPlan plan = {
      .side = 4, .ins = RoundUp(shape.taps[0], panel), .outs = RoundUp(shape.channels, panel)};
  plan.tiles = BlockGrid::InRows(TilesOf(shape, plan.side), kTilesInOneSum);
  const int64_t narrow_blocks =
      shape.groups * CeilDiv(plan.ins, kNarrowestFilters) * CeilDiv(plan.outs, kNarrowestFilters);
  plan.slices =
      std::bit_floor<uint64_t>(std::min(CeilDiv(kEnoughUnits, narrow_blocks), plan.tiles.count()));

  plan.in_step = EqualStep(plan.ins, kWidestFilters, panel);
  plan.out_step = EqualStep(plan.outs, kWidestFilters, panel);
  const auto units = [&] {
    return plan.slices * shape.groups * plan.in_blocks() * plan.out_blocks();
  };
  const auto fits = [&] {
    return plan.points() * plan.block_tiles() * (plan.in_step + plan.out_step) <= kOwnElements;
  };
  while (std::max(plan.in_step, plan.out_step) > panel && !(fits() && IsEven(units(), threads))) {
    int64_t& step = plan.in_step > plan.out_step ? plan.in_step : plan.out_step;
    step = HalfOf(step, panel);
  }
  plan.split = SplitEvenly(units(), 1, threads);
  return plan;
}

}  // namespace opsnn
