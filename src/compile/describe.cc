// docs/graphs.md lists the keys.
#include "compile/describe.h"

#include <functional>

#include "backend/sim/fallback.h"
#include "compile/graph_task.h"
#include "engine/program.h"
#include "engine/streams.h"
#include "registry/kernels.h"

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

void AddFallbacks(const Call& call, const Task& task, Json& all) {
  if (const auto* fallback = dynamic_cast<const sim::FallbackTask*>(&task)) {
    all.Add(Json::Object()
                .Add("operator", call.op->name)
                .Add("reason", fallback->reason())
                .Add("lacked", fallback->lacked()));
  } else if (const auto* parts = dynamic_cast<const GraphTask*>(&task)) {
    for (size_t n = 0; n < parts->planned().size(); ++n) {
      AddFallbacks(parts->graph().nodes[n].call, *parts->planned()[n].task, all);
    }
  }
}

}  // namespace

Json DescribeFallbacks(const Call& call, const Task& task) {
  Json all = Json::Array();
  AddFallbacks(call, task, all);
  return all;
}

int64_t BytesMoved(const Call& call) {
  double bytes = 0;
  const ParamSorts& sorts = call.op->sorts;
  for (const int p : ParamsIn(sorts.streamed & call.used)) {
    for (const TensorView& tensor : call.tensors_of(p)) {
      double elements = 1;
      for (int axis = 0; axis < tensor.rank; ++axis) {
        if (tensor.strides[axis] != 0 || tensor.size == 0) elements *= tensor.dims[axis];
      }
      bytes += elements * SizeOf(tensor.dtype) * (call.param(p).reads && call.writes(p) ? 2 : 1);
    }
  }
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

void ExplainTask(const Call& call, Task& task, Json& explanation) {
  explanation.Add("elements", ElementCount(call))
      .Add("bytes", BytesMoved(call))
      .Add("flops", static_cast<int64_t>(std::min(FlopsOf(call, task), 0x1p62)));
  task.Explain(call, explanation);
}

Json DescribeGraph(const Graph& before, std::span<const PassReport> passes,
                   const GraphTask& after) {
  const Graph& graph = after.graph();
  const PlannedNode* planned = after.planned().data();
  const auto report = [](const PassReport& pass) {
    return Json::Object().Add("name", pass.name).Add("nodes", pass.nodes_left);
  };
  const auto with_kernel = [&](const Node& node) {
    Json described = Describe(graph, node).Add("kernel", planned->kernel);
    const DeviceKind device = after.target().device.kind();
    // The simulator would rehearse each node.
    if (device == DeviceKind::kCpu) ExplainTask(node.call, *planned->task, described);
    if (device == DeviceKind::kSim)
      described.Add("on_cpu", DescribeFallbacks(node.call, *planned->task));
    ++planned;
    return described;
  };
  return Json::Object()
      .Add("buffers", Json::Array(graph.buffers, [](const Buffer& each) { return Describe(each); }))
      .Add("before", Json::Array(before.nodes, [&](const Node& n) { return Describe(before, n); }))
      .Add("passes", Json::Array(passes, report))
      .Add("after", Json::Array(graph.nodes, with_kernel))
      .Add("arena_bytes", after.arena().bytes);
}

}  // namespace opsnn
