#include "compile/passes.h"

#include "registry/planning.h"

namespace opsnn {
namespace {

struct NamedPass {
  Switch name;
  Pass* run;
  bool cpu_only;  // It makes nodes, or layouts, for which other devices may lack a kernel.
};

constexpr NamedPass kPasses[] = {
    {Switch::kExpandComposites, &ExpandComposites, false},
    {Switch::kDropRepeated, &DropRepeated, false},
    {Switch::kMatchPatterns, &MatchPatterns, true},
    {Switch::kDropDead, &DropDead, false},
    {Switch::kChooseLayouts, &ChooseLayouts, true},
    {Switch::kFoldConstants, &FoldConstants, false},
    {Switch::kFuseConvolutions, &FuseConvolutions, true},
    {Switch::kPackWeights, &PackWeights, true},
    {Switch::kFusePointwise, &FusePointwise, true},
    {Switch::kMergeProducts, &MergeProducts, true},
};

}  // namespace

std::vector<PassReport> RunPasses(Graph& graph, const Target& target) {
  std::vector<PassReport> reports;
  for (const NamedPass& pass : kPasses) {
    if (!target.settings.enabled(pass.name)) continue;
    if (pass.cpu_only && target.device.kind() != DeviceKind::kCpu) continue;
    if (graph.captured && pass.run != &FusePointwise) continue;
    pass.run(graph, target);
    graph.EraseDroppedNodes();
    reports.push_back({kSwitchNames[static_cast<int>(pass.name)], graph.nodes.size()});
  }
  return reports;
}

std::vector<Uses> CountUses(const Graph& graph) {
  std::vector<Uses> all(graph.buffers.size());
  for (int n = 0; n < std::ssize(graph.nodes); ++n) {
    ForEachTensor(graph.nodes[n].call, [&](const TensorView& view, bool reads, bool writes) {
      Uses& uses = all[graph.IndexOf(view)];
      uses.reads += reads ? 1 : 0;
      uses.writes += writes ? 1 : 0;
      if (reads) uses.last_reader = n;
      if (writes) uses.last_writer = n;
      uses.always_whole &= SameView(view, graph.BufferOf(view).view);
    });
  }
  return all;
}

bool WritesSingleValues(const Graph& graph, std::span<const Uses> uses, const Call& call) {
  bool all = true;
  ForEachTensor(call, [&](const TensorView& view, bool /*reads*/, bool writes) {
    all &= !writes || IsSingleValue(graph, uses, view);
  });
  return all;
}

PlannedNode PlanNode(const Node& node, const Target& target) {
  if (node.task != nullptr) return {node.task, {}};
  return NamingNode(node.origin, [&] {
    try {
      PlannedCall planned = PlanKernel(node.call, target.settings, target.device);
      return PlannedNode{std::move(planned.task), planned.selection.kernel->name};
    } catch (const Error& error) {
      if (error.fault() != Fault::kUnsupported || node.origin.name == node.call.op->name) throw;
      Fail(error.fault(), "its step ", node.call.op->name, " has no kernel: ", error.what());
    }
  });
}

}  // namespace opsnn
