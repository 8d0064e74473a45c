// The kernel of a composite that is called by itself: a graph of its parts.
#include "compile/graph_task.h"
#include "registry/families.h"

namespace opsnn {
namespace {

Graph PartsOf(const Call& call) {
  Graph graph;
  graph.origin.name = call.op->name;
  Call placed = graph.AddArguments(call);
  call.op->compose(graph, placed, Outputs::kCheck);
  return graph;
}

Graph Compiled(const Call& call, const Target& target) {
  Graph graph = PartsOf(call);
  // Many composites are one formula on views, and must be planned about as quickly as that.
  if (graph.nodes.size() > 1) RunPasses(graph, target);
  return graph;
}

class CompositeTask final : public GraphTask {
 public:
  CompositeTask(const Call& call, const Target& target)
      : GraphTask(Compiled(call, target), target) {}

  void Explain(const Call& call, Json& explanation) override {
    const Graph before = PartsOf(call);
    Graph after = before;
    explanation.Add(
        "graph",
        DescribeGraph(before, RunPasses(after, {target().settings, target().device}), *this));
    GraphTask::Explain(call, explanation);
  }
};

std::shared_ptr<Task> PlanComposite(const Call& call, const Settings& settings, Device& device) {
  return std::make_shared<CompositeTask>(call, Target{settings, device});
}

constexpr Kernel kKernels[] = {
    {"graph", kGraphEngine, DeviceKind::kCpu, &PlanComposite},
    {"graph", kGraphEngine, DeviceKind::kSim, &PlanComposite},
    {"graph", kGraphEngine, DeviceKind::kCuda, &PlanComposite},
};

}  // namespace

constinit const Family families::kComposites = {"composites", {}, kKernels};

}  // namespace opsnn
