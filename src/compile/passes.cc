#include "compile/passes.h"

#include "backend/sim/label.h"
#include "compile/describe.h"
#include "engine/fusing.h"
#include "registry/operators.h"
#include "registry/planning.h"

namespace opsnn {
namespace {

// The last device, in the order cpu, sim, cuda, that has kernels for the nodes and layouts that a
// pass makes.
constexpr DeviceKind kOnCpu = DeviceKind::kCpu, kAlsoOnSim = DeviceKind::kSim,
                     kEverywhere = DeviceKind::kCuda;

struct NamedPass {
  Switch name;
  Pass* run;
  DeviceKind reach;
};

constexpr NamedPass kPasses[] = {
    {Switch::kExpandComposites, &ExpandComposites, kEverywhere},
    {Switch::kDropRepeated, &DropRepeated, kEverywhere},
    {Switch::kMatchPatterns, &MatchPatterns, kAlsoOnSim},
    {Switch::kDropDead, &DropDead, kEverywhere},
    {Switch::kChooseLayouts, &ChooseLayouts, kAlsoOnSim},
    {Switch::kFoldConstants, &FoldConstants, kEverywhere},
    {Switch::kFuseConvolutions, &FuseConvolutions, kOnCpu},
    {Switch::kPackWeights, &PackWeights, kOnCpu},
    {Switch::kFusePointwise, &FusePointwise, kAlsoOnSim},
    {Switch::kMergeProducts, &MergeProducts, kOnCpu},
};

const std::byte* FirstWrittenBy(const Call& call) {
  const std::byte* first = nullptr;
  ForEachTensor(call, [&](const TensorView& view, bool /*reads*/, bool writes) {
    if (writes && first == nullptr) first = view.base;
  });
  return first;
}

bool SimulatesWhole(const Call& call, const Target& target) {
  try {
    const PlannedCall planned = PlanKernel(call, target.settings, target.device);
    return DescribeFallbacks(call, *planned.task).text() == "[]";
  } catch (const Error&) {  // Its parts may each fit a profile that it does not.
    return false;
  }
}

void LabelForReport(const Node& node, const Target& target, Task& task) {
  auto* const labelled = dynamic_cast<sim::Labelled*>(&task);
  if (labelled == nullptr) return;
  labelled->label.saved_bytes = target.savings->BytesSavedBy(node.call);
  const std::string_view origin = node.origin.name;
  const auto composes = [&](const Operator* op) {
    return op->name == origin && op->compose != nullptr;
  };
  if (origin != node.call.op->name && std::ranges::any_of(AllOperators(), composes)) {
    labelled->label.part_of = origin;
  }
}

}  // namespace

void Savings::Note(const Call& joined, std::span<const Call* const> parts) {
  int64_t bytes = -BytesMoved(joined);
  for (const Call* part : parts) bytes += BytesMoved(*part);
  bytes_[{joined.op, FirstWrittenBy(joined)}] = bytes;
}

int64_t Savings::BytesSavedBy(const Call& call) const {
  const auto found = bytes_.find({call.op, FirstWrittenBy(call)});
  return found != bytes_.end() ? found->second : 0;
}

bool Target::Adopts(const Call& joined, std::span<const Call* const> parts) const {
  if (device.kind() != DeviceKind::kSim)
    return joined.op->program == nullptr || RepaysOnCpu(joined);
  if (!SimulatesWhole(joined, *this)) return false;
  if (savings != nullptr) savings->Note(joined, parts);
  return true;
}

std::vector<PassReport> RunPasses(Graph& graph, const Target& target) {
  std::vector<PassReport> reports;
  for (const NamedPass& pass : kPasses) {
    if (!target.settings.enabled(pass.name)) continue;
    if (target.device.kind() > pass.reach) continue;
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
      if (target.savings != nullptr) LabelForReport(node, target, *planned.task);
      return PlannedNode{std::move(planned.task), planned.selection.kernel->name};
    } catch (const Error& error) {
      if (error.fault() != Fault::kUnsupported || node.origin.name == node.call.op->name) throw;
      Fail(error.fault(), "its step ", node.call.op->name, " has no kernel: ", error.what());
    }
  });
}

}  // namespace opsnn
