// Plans and runs a kernel whose stages each walk a TileGrid.
#pragma once

#include "backend/device.h"
#include "backend/sim/movement/tile_grid.h"

namespace opsnn::sim::movement {

struct TiledStage {
  std::string name;
  std::vector<Region> regions;
  std::function<void(Core&, const TileGrid&)> run;
  // Those that it needs besides the lanes'. They are numbered after those.
  std::function<std::vector<QueueNeed>(const TileGrid&)> queues = {};
  bool tiles_as_before = false;  // It keeps the tile size of the stage before it.
  std::function<void(const TileGrid&)> decline = {};  // May fail, given the default plan's grid.
};

struct TiledKernel {
  std::string note;
  GlobalTensors tensors = {};
  std::vector<TiledStage> stages = {};  // With data, the last of those that were planned may lack.
  double flops = 0;
  std::function<void()> finish = {};  // What the host does once the cores are done.

  int Add(GlobalTensor tensor) { return AddTensor(tensors, std::move(tensor)); }
  int Add(std::string_view name, GlobalTensor::Role role, const TensorView& view,
          std::vector<GlobalAxis> axes) {
    return Add({std::string(name), role, view.dtype, DataOf(view), std::move(axes)});
  }
  // A stage that is just MapTiles.
  void Map(std::string name, std::vector<Region> regions, TileArithmetic arithmetic);
};

struct TiledCall {
  const Call& call;
  const Settings& settings;
  const HardwareProfile& profile;
  bool with_data;  // Then the host reads the numbers that tensors hold, and refuses bad data.
};

using KernelMaker = TiledKernel(const TiledCall&);

std::shared_ptr<Task> PlanTiles(KernelMaker* make, const Call& call, const Settings& settings,
                                Device& device);

// The `plan` of a row of the registry.
template <KernelMaker* kMake>
std::shared_ptr<Task> PlanTiles(const Call& call, const Settings& settings, Device& device) {
  return PlanTiles(kMake, call, settings, device);
}

// Stores one number, through the next buffer of a queue.
void StoreNumber(Core& core, int64_t queue, int tensor, double number);

}  // namespace opsnn::sim::movement
