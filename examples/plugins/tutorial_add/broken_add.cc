// The tutorial's Add with one mistake at a time, to show what each looks like on sim.
#include "add.hpp"

using namespace tutorial;

namespace {

// out_of_bounds: the length is rounded up to whole blocks, so the tail runs off the tensors.
Tiling<AddPlan> TileWithoutTail(const TilingInput& input) {
  Tiling<AddPlan> tiling = TileAdd(input);
  const int64_t block = input.blockBytes / input.elementBytes;
  tiling.plan.totalLength = CeilDiv(input.elements, block) * block;
  return tiling;
}

// ub_overflow: tiles are sized for one buffer in each queue, but each has two.
Tiling<AddPlan> TileTooLarge(const TilingInput& input) {
  Tiling<AddPlan> tiling = TileAdd(input);
  tiling.plan.tileLength *= 2;
  return tiling;
}

// missing_wait: y bypasses its queue, so nothing makes Compute wait until it has arrived.
struct StagesWithoutWait : AddStages {
  LocalBuffer y{};

  void CopyIn(int64_t first, int64_t count) {
    const LocalBuffer x = x_queue.Acquire();
    y = y_queue.Acquire();
    core.CopyIn(x, x_global, first, count);
    core.CopyIn(y, y_global, first, count);
    x_queue.Push(x);
  }

  void Compute(int64_t count) const { Add(x_queue.Pop(), y, count); }
};

// plan_layout: the host has its own copy of the plan, in which two fields have changed places.
struct HostPlan {
  int64_t totalLength, tileLength, coreLength, bufferNum;

  static constexpr auto Fields() {
    return std::array{OPSNN_FIELD(HostPlan, totalLength), OPSNN_FIELD(HostPlan, tileLength),
                      OPSNN_FIELD(HostPlan, coreLength), OPSNN_FIELD(HostPlan, bufferNum)};
  }
};

Tiling<HostPlan> TileIntoHostPlan(const TilingInput& input) {
  const auto [plan, block_dim, tiling_key] = TileAdd(input);
  return {{plan.totalLength, plan.tileLength, plan.coreLength, plan.bufferNum}, block_dim};
}

// idle_cores and no_overlap: right, but on one core and with one buffer in each queue.
Tiling<AddPlan> TileSerially(const TilingInput& input) {
  TilingInput one_core = input;
  one_core.cores = 1;
  Tiling<AddPlan> tiling = TileAdd(one_core);
  tiling.plan.bufferNum = 1;
  return tiling;
}

}  // namespace

OPSNN_PLUGIN {
  const auto add = [](const char* name, const char* mistake, auto tile,
                      void (*kernel)(Core&) = RunTiles<AddStages>) {
    AddKernel(DefineAdd(name, mistake), tile, kernel, AddReference);
  };
  add("AddOutOfBounds", "Forgets the tail.", TileWithoutTail);
  add("AddUbOverflow", "Forgets the second buffers.", TileTooLarge);
  add("AddMissingWait", "Computes before y has arrived.", TileAdd, RunTiles<StagesWithoutWait>);
  add("AddPlanLayout", "Writes one plan and reads another.", TileIntoHostPlan);
  add("AddSerial", "Does one thing at a time.", TileSerially);
}
