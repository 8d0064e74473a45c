// A graph as JSON; docs/graphs.md lists the keys.
#include <functional>

#include "compile/graph_task.h"
#include "engine/program.h"

namespace opsnn {
namespace {

constexpr std::string_view kRoleNames[] = {"input", "output", "state", "constant", "temporary"};

Json Describe(const Graph& graph, const Node& node) {
  Json read = Json::Array(), written = Json::Array();
  ForEachTensor(node.call, [&](const TensorView& view, bool reads, bool writes) {
    if (reads) read.Add(graph.IndexOf(view));
    if (writes) written.Add(graph.IndexOf(view));
  });
  Json steps = Json::Array();
  if (const PointwiseProgram* program = node.call.op->program) {
    for (const PointwiseProgram::Step& step : program->steps) steps.Add(step.op->name);
  }
  return Json::Object()
      .Add("operator", node.call.op->name)
      .Add("node", node.origin.node >= 0 ? node.origin.node : Json())
      .Add("reads", read)
      .Add("writes", written)
      .Add("program", steps);
}

Json Describe(const Buffer& buffer) {
  return Json::Object()
      .Add("name", buffer.name.empty() ? Json() : buffer.name)
      .Add("role", kRoleNames[static_cast<int>(buffer.role)])
      .Add("dtype", NameOf(buffer.view.dtype))
      .Add("shape", Json::Array(buffer.view.shape(), std::identity()))
      .Add("strides",
           Json::Array(std::span(buffer.view.strides, buffer.view.rank), std::identity()));
}

}  // namespace

Json DescribeGraph(const Graph& before, std::span<const PassReport> passes,
                   const GraphTask& after) {
  const Graph& graph = after.graph();
  const PlannedNode* planned = after.planned().data();
  const auto report = [](const PassReport& pass) {
    return Json::Object().Add("name", pass.name).Add("nodes", pass.nodes_left);
  };
  const auto with_kernel = [&](const Node& node) {
    return Describe(graph, node).Add("kernel", planned++->kernel);
  };
  return Json::Object()
      .Add("buffers", Json::Array(graph.buffers, [](const Buffer& each) { return Describe(each); }))
      .Add("before", Json::Array(before.nodes, [&](const Node& n) { return Describe(before, n); }))
      .Add("passes", Json::Array(passes, report))
      .Add("after", Json::Array(graph.nodes, with_kernel))
      .Add("arena_bytes", after.arena().bytes);
}

}  // namespace opsnn
