// The passes that add, drop or rearrange nodes and values without knowing their mathematics.
#include <unordered_map>

#include "compile/passes.h"
#include "engine/checks.h"
#include "engine/compaction.h"
#include "engine/separated_call.h"
#include "graph/value.h"
#include "registry/extensions.h"
#include "registry/operators.h"

namespace opsnn {
namespace {

bool IsComposite(const Node& node) {
  const AnyLowering* lowering = node.call.op->lowering;
  return lowering != nullptr && lowering->engine == kGraphEngine;
}

// Everything that decides what a call computes, as bytes. `versions` counts each buffer's writes.
std::string KeyOf(const Graph& graph, const Call& call, std::span<const int> versions) {
  std::string key;
  key.reserve(512);
  const auto add = [&](const auto&... each) {
    (key.append(reinterpret_cast<const char*>(&each), sizeof each), ...);
  };
  const auto add_scalar = [&](const Call::Argument& scalar) {
    add(scalar.number, scalar.integer, scalar.scalar_dtype, scalar.value_count);
  };
  add(std::bit_cast<uintptr_t>(call.op), call.on);
  for (const int p : ParamsIn(call.op->sorts.attributes)) add_scalar(call.arguments[p]);
  std::ranges::for_each(call.scalars, add_scalar);
  std::ranges::for_each(call.integers, add);
  for (const int p : ParamsIn(call.used)) {
    add(call.arguments[p].tensor_count);
    for (const TensorView& view : call.tensors_of(p)) {
      add(view.dtype, view.was_rank_0, view.rank, view.offset);
      for (int axis = 0; axis < view.rank; ++axis) add(view.dims[axis], StepOf(view, axis));
      if (call.param(p).reads) add(graph.IndexOf(view), versions[graph.IndexOf(view)]);
    }
  }
  return key;
}

// The copy of a complex tensor is itself a composite, which the next round expands.
TensorView CopiedAside(Graph& graph, const TensorView& input) {
  const Value copy{graph.AddTemporary(input.dtype, input.shape()), &graph};
  const Value source = copy.With(input);
  const Operand to(copy), from(source);
  const Operand* operands[kMaxParams] = {&to, &from};
  Call call = BindOperands(FindOperator("InplaceCopy"), operands);
  ExtendIfNeeded(call);
  CheckArguments(call, Outputs::kCheck);
  graph.Append(std::move(call));
  return copy;
}

}  // namespace

void ExpandComposites(Graph& graph, const Target& /*target*/) {
  while (std::ranges::any_of(graph.nodes, IsComposite)) {
    for (Node& node : std::exchange(graph.nodes, {})) {
      graph.origin = node.origin;
      if (!IsComposite(node)) {
        graph.nodes.push_back(std::move(node));
        continue;
      }
      NamingNode(node.origin, [&] {
        for (const auto [p, position] : InputsToCopy(node.call)) {
          TensorView& input = node.call.tensors_of(p)[position];
          input = CopiedAside(graph, input);
        }
        node.call.op->compose(graph, node.call, Outputs::kCheck);
      });
    }
  }
}

void DropDead(Graph& graph, const Target& target) {
  std::vector<bool> read(graph.buffers.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    // A repetition refuses counts that do not add up, even if it is then to write nothing.
    const AnyLowering* lowering = node->call.op->lowering;
    bool live = lowering != nullptr && lowering->engine == Repetition::kEngine;
    ForEachTensor(node->call, [&](const TensorView& view, bool /*reads*/, bool writes) {
      live |= writes && (!graph.BufferOf(view).is_temporary() || read[graph.IndexOf(view)]);
    });
    ForEachTensor(node->call, [&](const TensorView& view, bool reads, bool /*writes*/) {
      if (live && reads) read[graph.IndexOf(view)] = true;
    });
    if (!live) node->call.op = nullptr;
  }
  graph.EraseDroppedNodes();
  if (target.device.kind() == DeviceKind::kCpu) DropDeadRows(graph, target);
}

void DropRepeated(Graph& graph, const Target& /*target*/) {
  const std::vector<Uses> uses = CountUses(graph);
  std::vector<int> versions(graph.buffers.size());
  std::vector<std::byte*> replacements(graph.buffers.size());
  std::unordered_map<std::string, const Call*> seen(graph.nodes.size());
  for (Node& node : graph.nodes) {
    Call& call = node.call;
    ForEachTensor(call, [&](TensorView& view, bool /*reads*/, bool /*writes*/) {
      if (std::byte* base = replacements[graph.IndexOf(view)]) view.base = base;
    });
    const Call* first = &call;
    if (WritesSingleValues(graph, uses, call)) {
      first = seen.try_emplace(KeyOf(graph, call, versions), &call).first->second;
    }
    ForEachTensor(call, [&](const TensorView& view, bool /*reads*/, bool writes) {
      if (!writes) return;
      ++versions[graph.IndexOf(view)];
      if (first == &call) return;
      replacements[graph.IndexOf(view)] = first->tensors[&view - call.tensors.data()].base;
    });
    if (first != &call) call.op = nullptr;
  }
}

}  // namespace opsnn
