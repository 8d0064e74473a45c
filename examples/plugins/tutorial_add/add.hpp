// z = x + y, with a tiling function and a kernel of its own.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <stdexcept>

#include "opsnn/author.hpp"

namespace tutorial {

using namespace opsnn::author;

inline Definition DefineAdd(const char* name, const char* summary) {
  return {.name = name,
          .summary = summary,
          .formula = "z = x + y",
          .params = {Input("x", "first term"), Input("y", "second term"), Output("z", "sum")}};
}

inline void AddReference(double x, double y, double& z) { z = x + y; }

// All that the host tells the kernel. Lengths are in elements.
struct AddPlan {
  int64_t totalLength;
  int64_t coreLength;
  int64_t tileLength;
  int64_t bufferNum;

  static constexpr auto Fields() {
    return std::array{OPSNN_FIELD(AddPlan, totalLength), OPSNN_FIELD(AddPlan, coreLength),
                      OPSNN_FIELD(AddPlan, tileLength), OPSNN_FIELD(AddPlan, bufferNum)};
  }
};

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Counts in blocks, so that every core and every tile starts on one.
inline Tiling<AddPlan> TileAdd(const TilingInput& input) {
  constexpr int64_t kQueues = 3, kBufferNum = 2;
  const int64_t block = input.blockBytes / input.elementBytes;
  const int64_t blocks = std::max<int64_t>(CeilDiv(input.elements, block), 1);
  const int64_t core_blocks = CeilDiv(blocks, input.cores);
  const int64_t tile_blocks = input.ubBytes / input.blockBytes / (kQueues * kBufferNum);
  if (tile_blocks == 0) throw std::invalid_argument("the unified buffer holds fewer than 6 blocks");
  return {.plan = {.totalLength = input.elements,
                   .coreLength = core_blocks * block,
                   .tileLength = tile_blocks * block,
                   .bufferNum = kBufferNum},
          .block_dim = CeilDiv(blocks, core_blocks)};
}

// One core's tensors and queues, and the three stages that each of its tiles passes through.
struct AddStages {
  Core& core;
  const AddPlan plan = core.ReadPlan<AddPlan>();
  const GlobalTensor x_global = core.Tensor("x");
  const GlobalTensor y_global = core.Tensor("y");
  const GlobalTensor z_global = core.Tensor("z");
  const Queue x_queue = core.MakeQueue("xQueue", plan.tileLength, plan.bufferNum);
  const Queue y_queue = core.MakeQueue("yQueue", plan.tileLength, plan.bufferNum);
  const Queue z_queue = core.MakeQueue("zQueue", plan.tileLength, plan.bufferNum);

  void CopyIn(int64_t first, int64_t count) const {
    const LocalBuffer x = x_queue.Acquire(), y = y_queue.Acquire();
    core.CopyIn(x, x_global, first, count);
    core.CopyIn(y, y_global, first, count);
    x_queue.Push(x);
    y_queue.Push(y);
  }

  // Pop waits until the copy that fills a buffer has finished.
  void Compute(int64_t count) const { Add(x_queue.Pop(), y_queue.Pop(), count); }

  void Add(LocalBuffer x, LocalBuffer y, int64_t count) const {
    const LocalBuffer z = z_queue.Acquire();
    core.Compute(z, count, std::plus<float>(), x, y);
    x_queue.Release(x);
    y_queue.Release(y);
    z_queue.Push(z);
  }

  void CopyOut(int64_t first, int64_t count) const {
    const LocalBuffer z = z_queue.Pop();
    core.CopyOut(z_global, first, z, count);
    z_queue.Release(z);
  }
};

// The stages run on different units, so with two buffers in a queue the next tile moves in while
// this one is computed.
template <class Stages>
void RunTiles(Core& core) {
  Stages stages{core};
  const AddPlan& plan = stages.plan;
  const int64_t start = core.index() * plan.coreLength;
  const int64_t end = std::min(start + plan.coreLength, plan.totalLength);
  for (int64_t first = start; first < end; first += plan.tileLength) {
    const int64_t count = std::min(plan.tileLength, end - first);
    stages.CopyIn(first, count);
    stages.Compute(count);
    stages.CopyOut(first, count);
  }
}

}  // namespace tutorial
