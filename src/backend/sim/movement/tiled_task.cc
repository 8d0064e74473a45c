#include "backend/sim/movement/tiled_task.h"

#include "backend/sim/kernel_parts.h"
#include "backend/sim/task.h"
#include "core/error.h"
#include "core/shape.h"
#include "engine/separated_call.h"
#include "math/element.h"

namespace opsnn::sim::movement {
namespace {

// With fewer, a core would spend much of its time filling and draining its pipeline.
constexpr int64_t kTilesPerCore = 4;

std::vector<QueueNeed> QueuesOf(const TiledStage& stage, const TileGrid& grid) {
  std::vector<QueueNeed> queues = grid.queues();
  if (!stage.queues) return queues;
  for (QueueNeed& queue : stage.queues(grid)) queues.push_back(std::move(queue));
  return queues;
}

// The plan is a tile size for each stage that chooses its own, then `bufferNum` and `coreNum`.
class TiledTask final : public SimulatedTask {
 public:
  TiledTask(const Call& call, const Settings& settings, Device& device, KernelMaker* make)
      : SimulatedTask(settings, device), make_(make) {
    const TiledKernel kernel = Make(call, false);
    flops_ = kernel.flops;
    if (kernel.stages.empty()) return;
    std::vector<PlanEntry> entries;
    int64_t buffers = BufferCount(), cores = 1;
    const std::span stages(kernel.stages);
    for (size_t first = 0, end = 0; first < stages.size(); first = end) {
      for (++end; end < stages.size() && stages[end].tiles_as_before;) ++end;
      PlanEntry& entry = entries.emplace_back(
          ChooseTile(kernel.tensors, stages.subspan(first, end - first), buffers));
      if (end - first < stages.size()) entry.name = Concat(stages[first].name, ".", entry.name);
      const TileGrid grid = GridOf(kernel.tensors, stages[first], entry.value, profile_.cores);
      if (stages[first].decline) stages[first].decline(grid);
      cores = std::max(cores, grid.tiles());
    }
    cores = std::min(cores, profile_.cores);
    entries.push_back({"bufferNum", buffers, {Knob::kBuffers, 4}});
    entries.push_back({"coreNum", cores, {Knob::kCores, profile_.cores}});
    launch_ = Launch(entries, cores);
    launch_.notes.push_back(kernel.note);
  }

  double Flops(const Call& /*call*/) const override { return flops_; }

 private:
  TiledKernel Make(const Call& call, bool with_data) const {
    return make_({call, settings_, profile_, with_data});
  }

  TileGrid GridOf(const GlobalTensors& tensors, const TiledStage& stage, int64_t tile,
                  int64_t cores = 1) const {
    return {tensors, stage.regions, tile, cores, profile_.block_bytes};
  }

  int64_t BytesOfQueues(const TiledStage& stage, const TileGrid& grid, int64_t buffers) const {
    int64_t bytes = 0;
    for (const QueueNeed& queue : QueuesOf(stage, grid)) {
      bytes += RoundUp(queue.elements * SizeOf(queue.dtype), profile_.block_bytes) *
               (queue.is_single ? 1 : buffers);
    }
    return bytes;
  }

  // For stages that share a tile size. Gives up the second buffer if nothing fits otherwise.
  PlanEntry ChooseTile(const GlobalTensors& tensors, std::span<const TiledStage> stages,
                       int64_t& buffers) const {
    int64_t least = 1, elements = 1;
    for (const TiledStage& stage : stages) {
      const TileGrid grid = GridOf(tensors, stage, 1);
      least = std::max(least, grid.least());
      elements = std::max(elements, grid.elements());
    }
    const int64_t even =
        RoundUp(CeilDiv(elements, profile_.cores * kTilesPerCore), profile_.block_bytes);
    const int64_t wanted = std::min(std::max(even, least), profile_.ub_bytes);
    for (int64_t tile = wanted;;) {
      int64_t bytes = 1, largest = 1;
      for (const TiledStage& stage : stages) {
        const TileGrid grid = GridOf(tensors, stage, tile);
        bytes = std::max(bytes, BytesOfQueues(stage, grid, buffers));
        largest = std::max(largest, grid.largest());
      }
      if (bytes <= profile_.ub_bytes) {
        const int64_t most = std::min(largest * buffers * profile_.ub_bytes / bytes, elements);
        return {"tileElements", tile, {Knob::kTile, std::max(most, tile), profile_.block_bytes}};
      }
      if (tile > 1) {
        tile = std::clamp<int64_t>(tile * profile_.ub_bytes / bytes, tile / 2, tile * 7 / 8);
      } else if (buffers > 1) {
        buffers = 1;
        tile = wanted;
      } else {
        Fail(Fault::kUnsupported, "the smallest tile, of ", largest, " elements, needs ", bytes,
             " bytes, and the unified buffer has ", profile_.ub_bytes);
      }
    }
  }

  int64_t CoresOfPlan() const override { return launch_.Values().back(); }

  BoundKernel Bind(const Call& call) const override { return Bound(Make(call, false), false); }

  void RunWithData(const Call& call, void* workspace) override {
    const SeparatedCall separated(call);
    TiledKernel kernel = Make(separated.get(), true);
    const std::function<void()> finish = std::move(kernel.finish);
    if (!kernel.stages.empty()) Perform(separated.get(), Bound(std::move(kernel), true), workspace);
    if (finish) finish();
  }

  BoundKernel Bound(TiledKernel kernel, bool with_data) const {
    BoundKernel bound{std::move(kernel.tensors)};
    if (kernel.stages.empty()) return bound;
    const auto stages = std::make_shared<const std::vector<TiledStage>>(std::move(kernel.stages));
    const std::vector<int64_t> plan = launch_.Values();
    std::vector<TileGrid> grids;
    size_t tiles = 0;
    for (const TiledStage& stage : *stages) {
      if (!stage.tiles_as_before) ++tiles;
      int64_t tile = plan[tiles - 1];
      TileGrid& grid = grids.emplace_back(GridOf(bound.tensors, stage, tile, plan.back()));
      // Data, such as a mask, may leave fewer elements than were planned for. Their tiles are
      // evened out anew, and can come out larger than those that were found to fit.
      while (with_data && tile > 1 &&
             BytesOfQueues(stage, grid, plan.end()[-2]) > profile_.ub_bytes) {
        tile = std::max<int64_t>(std::min(tile, grid.largest()) * 7 / 8, 1);
        grid = GridOf(bound.tensors, stage, tile, plan.back());
      }
      bound.grain = std::max(bound.grain, grid.least());
      if (stages->size() > 1) bound.stages.push_back(stage.name);
    }
    bound.run = [this, stages, grids = std::move(grids)](Core& core) {
      const int64_t buffers = ReadUnkeyedPlan(core).end()[-2];
      const TiledStage& stage = (*stages)[core.stage()];
      const TileGrid& grid = grids[core.stage()];
      if (core.index() >= grid.cores()) return;
      for (const QueueNeed& queue : QueuesOf(stage, grid)) {
        core.local().MakeQueue(queue.name, queue.dtype, queue.elements,
                               queue.is_single ? 1 : buffers);
      }
      stage.run(core, grid);
    };
    return bound;
  }

  KernelMaker* make_;
  double flops_;
};

}  // namespace

void TiledKernel::Map(std::string name, std::vector<Region> regions, TileArithmetic arithmetic) {
  stages.push_back({std::move(name), std::move(regions),
                    [arithmetic = std::move(arithmetic)](Core& core, const TileGrid& grid) {
                      MapTiles(core, grid, arithmetic);
                    }});
}

std::shared_ptr<Task> PlanTiles(KernelMaker* make, const Call& call, const Settings& settings,
                                Device& device) {
  auto task = std::make_shared<TiledTask>(call, settings, device, make);
  task->ReserveWorkspace(call);
  return task;
}

void StoreNumber(Core& core, int64_t queue, int tensor, double number) {
  Core::Operand result{AcquireFor(core, queue, tensor), true};
  if (core.Compute({&result, 1}, 1, 1)) StoreElement(result.dtype, result.data, number);
  core.Store({tensor, 0, 1}, result.buffer);
}

}  // namespace opsnn::sim::movement
