// An optimizer's step over weights and state in any precision. Tiles are whole blocks of state, and
// the host's loops are the vector unit, so the bits are the same as on cpu.
#include <cmath>
#include <cstring>

#include "backend/cpu/steps/piece.h"
#include "backend/cpu/stream/piece.h"
#include "backend/sim/movement/kernels.h"
#include "backend/sim/movement/partial_sums.h"
#include "core/shape.h"
#include "engine/lowering.h"

namespace opsnn::sim::movement {
namespace {

// What one pass over one list position moves. Lanes say which parameter they serve.
struct StepPosition {
  size_t position;
  std::vector<int> params;  // By lane.
};

// Of a formula, for each operand that it updates. Decoding and encoding cost about as much again.
constexpr double kFlopsPerUpdate = 6;

class StepPass {
 public:
  StepPass(const TiledCall& given, Passes pass, std::vector<PreparedStep> prepared)
      : call_(given.call),
        settings_(given.settings),
        rule_(Lower<StepProblem>(call_).rule),
        pass_(pass),
        prepared_(std::move(prepared)) {}

  std::vector<Region> AddRegions(TiledKernel& kernel) {
    std::vector<Region> regions;
    for (size_t position = 0; position < call_.leaders().size(); ++position) {
      if (call_.leaders()[position].size > 0) regions.push_back(AddRegion(kernel, position));
    }
    return regions;
  }

  size_t PositionOf(size_t region) const { return positions_[region].position; }

  void Step(const Region& region, const Tile& tile, std::span<const Core::Operand> lanes,
            double factor, double* squares) const {
    const size_t position = positions_[tile.region].position;
    const std::vector<int>& params = positions_[tile.region].params;
    const int64_t count = tile.span(0).count, blocks = CeilDiv(count, kStateBlock);
    // The same call on the tile. An update's result follows its old value, and is changed in place.
    Call local = call_.OnePosition();
    for (const int p : ParamsIn(call_.used & call_.op->sorts.streamed)) {
      local.tensors_of(p)[0] = DenseView(call_.tensor(p, position).dtype, Shape{count});
    }
    std::vector<std::byte> offsets(rule_.states * blocks * sizeof(int16_t));
    const auto offsets_of = [&](size_t k) {
      return &offsets[(params[k] - StepRule::kFirstState) * blocks * sizeof(int16_t)];
    };
    for (size_t k = 0; k < lanes.size(); ++k) {
      const Core::Operand& lane = lanes[k];
      if (region.lanes[k].per > 1) {
        if (!lane.writes) std::memcpy(offsets_of(k), lane.data, blocks * sizeof(int16_t));
        local.tensors_of(rule_[StepRule::kBlockOffsets])[0] =
            DenseView(lane.dtype, Shape{rule_.states, blocks}, offsets.data());
        continue;
      }
      if (lane.writes) std::memcpy(lane.data, lanes[k - 1].data, count * SizeOf(lane.dtype));
      local.tensors_of(params[k])[0] = DenseView(lane.dtype, Shape{count}, lane.data);
    }

    const cpu::StepLoops& loops = cpu::StepLoopsFor(settings_.isa);
    const cpu::StepRoute route(call_, rule_, loops, pass_, position);
    const FloatMode mode(cpu::SubnormalsFor(call_, settings_));
    cpu::StepPiece(local, rule_, loops, route, 0,
                   {.noise = {prepared_[position].noise_key, tile.span(0).first},
                    .coefficients = prepared_[position].coefficients.data(),
                    .factor = factor,
                    .on = call_.on})
        .Run(0, count, squares);
    for (size_t k = 0; k < lanes.size(); ++k) {
      if (region.lanes[k].per == 1 || !lanes[k].writes) continue;
      std::memcpy(lanes[k].data, offsets_of(k), blocks * sizeof(int16_t));
    }
  }

 private:
  Region AddRegion(TiledKernel& kernel, size_t position) {
    const int companion = CompanionOf(rule_, CodecOf(call_, rule_, StepRule::kWeights, position));
    ParamMask streamed = companion >= 0 ? BitOf(companion) : 0, coded = 0;
    for (int p = 0; p < cpu::kStepOperands; ++p) {
      if (CodecOf(call_, rule_, p, position) == Codec::kUnused) continue;
      streamed |= BitOf(p);
      if (call_.tensor(p, position).dtype == kUint8) coded |= BitOf(p);
    }
    // The order of cpu, on which blocks and random bits depend.
    const Streams streams(Call{.op = call_.op, .used = streamed, .written = call_.written});
    const StreamAxes axes = AxesOfStreams(call_, streams, position,
                                          coded != 0 ? WalkOrder::kRowMajor : WalkOrder::kMemory);
    Region region{.granule = kStateBlock};
    StepPosition& own = positions_.emplace_back(StepPosition{position});
    const auto add = [&](GlobalTensor tensor, int p, bool writes, int64_t per) {
      tensor.role = writes ? GlobalTensor::Role::kInOut : GlobalTensor::Role::kInput;
      const int number = kernel.Add(std::move(tensor));
      region.lanes.push_back({number, false, per});
      if (writes) region.lanes.push_back({number, true, per});
      own.params.resize(region.lanes.size(), p);
    };
    for (const Stream& stream : streams) {
      const int p = stream.param, operand = p == companion ? StepRule::kWeights : p;
      if (!cpu::PassReads(pass_, operand)) continue;
      const TensorView& view = call_.tensor(p, position);
      const bool writes = cpu::PassWrites(pass_, operand);
      GlobalTensor tensor = ArgumentOf(call_, view, {Joined(axes, stream.slot)});
      tensor.shows_shares = p == (pass_ == Passes::kMoments ? StepRule::kFirstState : 0);
      add(std::move(tensor), p, writes, 1);
      region.flops += (writes ? kFlopsPerUpdate : 1) * (SizeOf(view.dtype) < 4 ? 2 : 1);
    }
    for (const int p : ParamsIn(coded)) {
      const TensorView& all = call_.tensor(rule_[StepRule::kBlockOffsets], position);
      GlobalTensor row = ArgumentOf(call_, all, {PlainAxis(CeilDiv(axes.size(), kStateBlock), 1)});
      if (row.data != nullptr) row.data = ElementAt(all, (p - StepRule::kFirstState) * all.dims[1]);
      add(std::move(row), p, cpu::PassWrites(pass_, p), kStateBlock);
    }
    return region;
  }

  const Call& call_;
  const Settings& settings_;
  const StepRule& rule_;
  Passes pass_;
  std::vector<PreparedStep> prepared_;
  std::vector<StepPosition> positions_;  // By region.
};

// The cores' parts of each position's two sums of squares meet between the passes. The caller may
// take those sums, or give them.
void AddLayerwisePasses(TiledKernel& kernel, const TiledCall& given, const StepRule& rule,
                        const std::vector<PreparedStep>& prepared, double factor) {
  const Call& call = given.call;
  const auto passes = static_cast<Passes>(call.arguments[rule[StepRule::kPasses]].integer);
  const int64_t positions = std::ssize(prepared);
  int squares = -1;
  if (call.is_on(rule[StepRule::kSquares])) {
    const TensorView& view = call.tensor(rule[StepRule::kSquares], 0);
    squares = kernel.Add(ArgumentOf(call, view, {JoinedAxis(view, 1), JoinedAxis(view, 2)}));
    kernel.tensors[squares].role =
        passes == Passes::kWeights ? GlobalTensor::Role::kInput : GlobalTensor::Role::kOutput;
  }
  const PartialSums parts(kernel, positions, given.profile);

  if (passes != Passes::kWeights) {
    const auto pass = std::make_shared<StepPass>(given, Passes::kMoments, prepared);
    const auto run = [=](Core& core, const TileGrid& grid) {
      std::vector<PartialSums::Sums> sums(positions);
      MapTiles(core, grid, [&](const Tile& tile, std::span<const Core::Operand> lanes) {
        pass->Step(grid.region(tile.region), tile, lanes, factor,
                   sums[pass->PositionOf(tile.region)].data());
      });
      parts.Store(core, grid, sums);
    };
    kernel.stages.push_back({"moments", pass->AddRegions(kernel), run, parts});
  }
  if (passes != Passes::kWeights && squares >= 0) {
    const auto run = [=](Core& core, const TileGrid& grid) {
      for (int64_t position = core.index(); position < positions; position += grid.cores()) {
        const PartialSums::Sums sums = parts.Total(core, grid, position, grid.cores());
        Core::Operand pair{core.local().Acquire(0), true};
        if (core.Compute({&pair, 1}, 2, 1)) std::memcpy(pair.data, sums.data(), 2 * sizeof(double));
        core.Store({squares, {{position, 1}, {0, 2}}}, pair.buffer);
      }
    };
    kernel.stages.push_back({"squares", {}, run, parts, true});
  }
  if (passes == Passes::kMoments) return;

  const auto pass = std::make_shared<StepPass>(given, Passes::kWeights, prepared);
  const auto sums_of = [=](Core& core, const TileGrid& grid, int64_t position) {
    if (passes == Passes::kBoth) return parts.Total(core, grid, position, grid.cores());
    PartialSums::Sums sums{};
    Core::Operand pair{core.Load(std::ssize(grid.queues()), {squares, {{position, 1}, {0, 2}}})};
    if (core.Compute({&pair, 1}, 2, 1)) std::memcpy(sums.data(), pair.data, 2 * sizeof(double));
    core.Release(pair.buffer);
    return sums;
  };
  const auto run = [=](Core& core, const TileGrid& grid) {
    std::map<size_t, double> ratios;
    grid.ForEachTile(core.index(), [&](const Tile& tile) {
      if (ratios.contains(tile.region)) return;
      const PartialSums::Sums sums = sums_of(core, grid, pass->PositionOf(tile.region));
      ratios[tile.region] = sums[0] > 0 && sums[1] > 0 ? std::sqrt(sums[0] / sums[1]) : 1;
    });
    MapTiles(core, grid, [&](const Tile& tile, std::span<const Core::Operand> lanes) {
      pass->Step(grid.region(tile.region), tile, lanes, ratios[tile.region], nullptr);
    });
  };
  kernel.stages.push_back({"weights", pass->AddRegions(kernel), run, parts});
}

}  // namespace

TiledKernel StepKernel(const TiledCall& given) {
  const Call& call = given.call;
  const StepRule& rule = Lower<StepProblem>(call).rule;
  TiledKernel kernel{"The tiles of all list positions make one sequence, which the cores share."};
  std::vector<PreparedStep> prepared(call.leaders().size());
  double factor = 1;
  if (given.with_data && !PrepareStep(call, rule, prepared, factor)) return kernel;
  if (!rule.layerwise ||
      static_cast<Passes>(call.arguments[rule[StepRule::kPasses]].integer) != Passes::kMoments) {
    kernel.finish = [&call, &rule] { FinishStep(call, rule); };
  }
  if (rule.layerwise) {
    AddLayerwisePasses(kernel, given, rule, prepared, factor);
    return kernel;
  }
  const auto pass = std::make_shared<StepPass>(given, Passes::kBoth, std::move(prepared));
  const auto run = [=](Core& core, const TileGrid& grid) {
    MapTiles(core, grid, [&](const Tile& tile, std::span<const Core::Operand> lanes) {
      pass->Step(grid.region(tile.region), tile, lanes, factor, nullptr);
    });
  };
  kernel.stages.push_back({"step", pass->AddRegions(kernel), run});
  return kernel;
}

}  // namespace opsnn::sim::movement
