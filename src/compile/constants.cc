// The passes that do once, while compiling, what would give the same result in every run.
#include <unordered_map>

#include "backend/cpu/convolution/packed_filters.h"
#include "backend/cpu/products/packed.h"
#include "compile/passes.h"
#include "engine/addresses.h"

namespace opsnn {
namespace {

// Runs a node that reads only constants, and makes constants of the temporaries that it writes.
void Evaluate(Graph& graph, const Node& node, const Target& target, Queue& queue) {
  const std::shared_ptr<Task> task = PlanNode(node, target).task;
  Call call = node.call;
  ForEachTensor(call, [&](TensorView& view, bool /*reads*/, bool /*writes*/) {
    Buffer& buffer = graph.buffers[graph.IndexOf(view)];
    if (buffer.is_temporary()) {
      buffer.role = Buffer::Role::kConstant;
      buffer.storage =
          target.device.Allocate(buffer.bytes(), target.settings.enabled(Switch::kHugePages));
      buffer.address = buffer.storage.get() + buffer.bytes_before_first();
    }
    view.base = buffer.address;
  });
  const uint64_t bytes = task->WorkspaceBytes();
  const auto workspace = bytes > 0 ? target.device.Allocate(bytes, /*huge_pages=*/false) : nullptr;
  NamingNode(node.origin, [&] {
    if (call.op->plugin != nullptr) CheckAddresses(call, MissingData::kRefuse);
    queue.Launch(task, call, workspace.get());
    queue.Synchronize();
  });
}

// Frees each computed constant that the node was the last to read.
void ReleaseInputs(Graph& graph, const Call& call, std::span<Uses> uses) {
  ForEachTensor(call, [&](const TensorView& view, bool reads, bool /*writes*/) {
    const int buffer = graph.IndexOf(view);
    if (reads && --uses[buffer].reads == 0) graph.buffers[buffer].storage = nullptr;
  });
}

// Whether two calls that pack a weight give the same bytes.
bool PackAlike(const Call& a, const Call& b) {
  return SameView(a.tensors[0], b.tensors[0]) &&
         a.arguments[0].scalar_dtype == b.arguments[0].scalar_dtype;
}

// Each convolution gets a copy of its own, because the layout follows its plan.
void PackFilters(Graph& graph, Node& node, std::span<Uses> uses, const Target& target,
                 std::shared_ptr<Queue>& queue) {
  const TensorView* filters = cpu::FiltersOf(node.call);
  if (filters == nullptr || graph.BufferOf(*filters).role != Buffer::Role::kConstant) return;
  const int64_t bytes = cpu::PackedFilterBytes(node.call, target.settings);
  if (bytes == 0) return;
  cpu::PackedCalls calls =
      cpu::WithPackedFilters(node.call, graph.AddTemporary(kUint8, {&bytes, 1}), target.settings);
  if (queue == nullptr) queue = target.device.CreateQueue();
  Evaluate(graph, {calls.pack.call, node.origin}, target, *queue);
  if (cpu::TransformedFiltersParamOf(calls.product.call) < 0) {
    ReleaseInputs(graph, calls.pack.call, uses);
  }
  node = {std::move(calls.product.call), node.origin, std::move(calls.product.op)};
}

}  // namespace

void FoldConstants(Graph& graph, const Target& target) {
  // Beyond this, a result may be twice its inputs, as in a cast: a large fill or broadcast is
  // cheaper to compute again than to keep.
  constexpr int64_t kFreeBytes = 256 << 10;
  std::vector<Uses> uses = CountUses(graph);
  std::shared_ptr<Queue> queue;
  for (Node& node : graph.nodes) {
    bool constant = WritesSingleValues(graph, uses, node.call);
    double allowance = kFreeBytes;
    ForEachTensor(node.call, [&](const TensorView& view, bool reads, bool /*writes*/) {
      const Buffer& buffer = graph.BufferOf(view);
      constant &= !reads || buffer.role == Buffer::Role::kConstant;
      allowance += static_cast<double>(buffer.bytes()) * (reads ? 2 : -1);
    });
    // The parts of an eager composite are planned in phase 1, which must stay quick.
    if (!constant || allowance < 0 || node.origin.node < 0) continue;
    if (queue == nullptr) queue = target.device.CreateQueue();
    Evaluate(graph, node, target, *queue);
    ReleaseInputs(graph, node.call, uses);
    node.call.op = nullptr;
  }
}

void PackWeights(Graph& graph, const Target& target) {
  // By the weight's first element. An unrolled loop uses one weight many times, and packs it once.
  std::unordered_map<const std::byte*, std::vector<FusedCall>> packs_of;
  std::vector<Uses> uses = CountUses(graph);
  std::shared_ptr<Queue> queue;
  for (Node& node : graph.nodes) {
    const TensorView* weight = nullptr;
    int64_t bytes = 0;
    ForEachTensor(node.call, [&](const TensorView& view, bool /*reads*/, bool /*writes*/) {
      if (bytes > 0 || graph.BufferOf(view).role != Buffer::Role::kConstant) return;
      bytes = cpu::PackedWeightBytes(node.call, *(weight = &view), target.settings);
    });
    if (bytes == 0) {
      PackFilters(graph, node, uses, target, queue);
      continue;
    }
    const auto with = [&](const TensorView& packed) {
      return cpu::WithPackedWeight(node.call, *weight, packed);
    };
    const FusedCall wanted = with(DenseView(kUint8, {&bytes, 1})).pack;
    std::vector<FusedCall>& packs = packs_of[weight->data()];
    auto pack = std::ranges::find_if(
        packs, [&](const FusedCall& each) { return PackAlike(each.call, wanted.call); });
    if (pack == packs.end()) {
      pack = packs.insert(pack, with(graph.AddTemporary(kUint8, {&bytes, 1})).pack);
      if (queue == nullptr) queue = target.device.CreateQueue();
      Evaluate(graph, {pack->call, node.origin}, target, *queue);
    }
    cpu::PackedCalls calls = with(pack->call.tensors.back());
    ReleaseInputs(graph, calls.pack.call, uses);
    node = {std::move(calls.product.call), node.origin, std::move(calls.product.op)};
  }
}

}  // namespace opsnn
