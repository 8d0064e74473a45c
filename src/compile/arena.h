// Places a graph's temporaries, and its nodes' own workspaces, in one stretch of memory.
#pragma once

#include "graph/graph.h"

namespace opsnn {

inline constexpr int64_t kArenaAlignment = 64;

struct Arena {
  std::vector<int64_t> buffers;     // The offset of each temporary's first element.
  std::vector<int64_t> workspaces;  // The offset of each node's workspace.
  int64_t bytes = 0;
};

// With `share`, memory serves again once its last reader has run.
Arena PlanArena(const Graph& graph, std::span<const int64_t> workspace_bytes, bool share);

}  // namespace opsnn
