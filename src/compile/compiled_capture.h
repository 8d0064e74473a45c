// A compiled capture. A model's layers make the same calls on other addresses, so calls that are
// alike share one copy and one plan. Those then stay in the caches while the weights stream past.
#pragma once

#include <functional>

#include "compile/graph_task.h"

namespace opsnn {

// Work that is no operator, and needs the queue whose turn it is.
using QueueAction = std::function<void(Queue&)>;

// Nodes for a queue's Copy and Fill, and for any other action. They have no tensors, and no pass
// moves anything across them.
Node CopyNode(const CopyRegion& region);
Node FillNode(void* to, uint8_t value, size_t count);
Node ActionNode(QueueAction action);

class CompiledCapture {
 public:
  // Runs the passes, and plans the nodes that they have made.
  CompiledCapture(Graph captured, const Target& target);

  // On one thread at a time. Stops at the first node that fails.
  void SubmitTo(Queue& queue);

 private:
  // Of a node: which of the distinct calls it makes, and where.
  struct Step {
    int call;
    int node;  // Its number in the capture.
    void* workspace;
  };

  void SubmitSteps(Queue& queue);

  std::vector<Step> steps_;
  std::vector<std::byte*> addresses_;  // Of each step's tensors in turn.
  std::vector<Call> calls_;
  std::vector<std::shared_ptr<Task>> tasks_;
  std::shared_ptr<const GraphTask> distinct_;
  std::shared_ptr<std::byte> arena_;  // For the workspaces of fused nodes.
  bool has_many_regions_ = false;
};

}  // namespace opsnn
