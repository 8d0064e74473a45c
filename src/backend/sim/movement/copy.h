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

// A move with its tensors, which have their addresses and no axes yet. A fill has no `from`.
struct BoundMove {
  Move move;
  GlobalTensor to;
  std::optional<GlobalTensor> from;
};

void AddMoves(TiledKernel& kernel, std::string stage, std::vector<BoundMove> moves, Element filler,
              const Settings& settings);

}  // namespace opsnn::sim::movement
