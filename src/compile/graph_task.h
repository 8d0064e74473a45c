// A compiled graph. It is an ordinary task, whose arena is its workspace.
#pragma once

#include <atomic>

#include "compile/arena.h"
#include "compile/passes.h"

namespace opsnn {

class GraphTask : public Task {
 public:
  // Plans a graph as it is, after any passes.
  GraphTask(Graph graph, const Target& target);

  uint64_t WorkspaceBytes() const final {
    return arena_.bytes > 0 ? arena_.bytes + kArenaAlignment - 1 : 0;
  }

  // Buffers take their addresses from the tensors of `call`. Unlike other tasks, this one may run
  // on several threads at once.
  void Run(const Call& call, void* workspace) final;

  // Adds each node's time since the last call at the number of its origin, and starts the clock.
  void TakeTimes(std::span<double> seconds);

  double Flops(const Call& call) const final;

  // Gives the plan of the last node.
  void Explain(const Call& call, Json& explanation) override;
  void Override(std::string_view field, int64_t value) final;

  const Graph& graph() const { return graph_; }
  const Target& target() const { return target_; }
  std::span<const PlannedNode> planned() const { return planned_; }
  const Arena& arena() const { return arena_; }

 private:
  // What one run changes: tasks keep state while they run, and calls get its addresses.
  struct Instance {
    std::vector<Call> calls;
    std::vector<std::shared_ptr<Task>> tasks;
    std::vector<std::byte*> addresses;  // By buffer.
    std::shared_ptr<std::byte> spare;   // For a task that outgrows its place in the arena.
    bool has_many_regions = false;      // In its last run.
    std::unique_ptr<Instance> next;
  };

  std::unique_ptr<Instance> NewInstance(const std::vector<PlannedNode>& planned) const;
  std::vector<PlannedNode> PlanNodes() const;
  std::unique_ptr<Instance> TakeInstance();
  void RunNodes(Instance& instance, std::byte* arena);

  const Target target_;
  const Graph graph_;
  const int threads_;
  const std::vector<PlannedNode> planned_;
  std::vector<int64_t> workspace_bytes_;
  Arena arena_;
  std::unique_ptr<Instance> idle_;  // A list, which TableMutex guards.
  std::atomic<bool> timed_ = false;
  std::vector<std::atomic<int64_t>> nanoseconds_;  // By node.
};

// The graph that the passes were given, what each left of it, and the graph that runs.
Json DescribeGraph(const Graph& before, std::span<const PassReport> passes, const GraphTask& after);

}  // namespace opsnn
