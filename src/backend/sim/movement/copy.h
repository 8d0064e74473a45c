// Copies and fills, as a stage of any kernel.
#pragma once

#include "backend/sim/movement/tiled_task.h"
#include "engine/copy.h"

namespace opsnn::sim::movement {

// The bytes of an element.
using Element = std::array<std::byte, 8>;

Element ElementOf(const CopyProblem::Value& value, DType dtype, const Settings& settings);

// Into the next buffer of a queue of another dtype. Releases the first.
Buffer Converted(Core& core, const Buffer& from, int64_t count, int64_t queue);

// In the order of the target's memory.
Axes<3> AxesOfMove(const Move& move);

// A move with its tensors, which have their addresses and no axes yet. A fill has no `from`.
struct BoundMove {
  Move move;
  GlobalTensor to;
  std::optional<GlobalTensor> from;
};

void AddMoves(TiledKernel& kernel, std::string stage, std::vector<BoundMove> moves, Element filler,
              const Settings& settings);

// Moves that interleave within blocks of one dense tensor, as when the last axis is padded or
// stacked, are better put together in the core. Each tile is then stored by one copy.
bool GainsByAssembly(const Call& call, std::span<const Move> moves, const HardwareProfile& profile);
void AddAssembly(TiledKernel& kernel, std::span<const BoundMove> moves, Element filler);

}  // namespace opsnn::sim::movement
