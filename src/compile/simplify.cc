// The passes that add, drop or rearrange nodes and values without knowing their mathematics.
#include <numeric>
#include <unordered_map>

#include "compile/passes.h"
#include "engine/convolution.h"
#include "engine/normalization.h"
#include "engine/pooling.h"
#include "engine/separated_call.h"
#include "graph/value.h"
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

bool KeepsLayout(const Operator& op) {
  const std::string_view engine = op.lowering != nullptr ? op.lowering->engine : "";
  return op.has_formula() || engine == ConvolutionProblem::kEngine ||
         engine == PoolingProblem::kEngine || engine == BatchNormProblem::kEngine ||
         engine == GroupNormProblem::kEngine;
}

// A convolution has its output channels in vectors, so it stores them best as neighbours, and the
// next one reads them best so too.
std::optional<TensorView> BestLayoutOfResult(const Call& call) {
  constexpr int64_t kEnoughChannels = 16;
  if (call.op->name != "Convolution") return std::nullopt;
  const TensorView& result = call.tensor(std::countr_zero(call.written), 0);
  if (result.size == 0 || result.dims[1] < kEnoughChannels) return std::nullopt;
  Shape strides = result.shape();
  int64_t stride = result.dims[1];
  for (int axis = result.rank - 1; axis > 1; stride *= result.dims[axis--]) strides[axis] = stride;
  strides[0] = stride;
  strides[1] = 1;
  return Restrided(result, result.shape(), strides);
}

// Dense, with its axes in the order that they have in the memory of `model`.
TensorView LaidOutLike(const TensorView& view, const TensorView& model) {
  int order[kMaxRank];
  std::iota(order, order + view.rank, 0);
  std::stable_sort(order, order + view.rank, [&](int a, int b) {
    return std::abs(model.strides[a]) > std::abs(model.strides[b]);
  });
  Shape strides = view.shape();
  int64_t stride = 1;
  for (int k = view.rank - 1; k >= 0; stride *= view.dims[order[k--]]) strides[order[k]] = stride;
  return Restrided(view, view.shape(), strides);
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
          const Value copy{graph.AddTemporary(input.dtype, input.shape()), &graph};
          AppendNode(FindOperator("InplaceCopy"), {copy, copy.With(input)});
          input = copy;
        }
        node.call.op->compose(graph, node.call, Outputs::kCheck);
      });
    }
  }
}

void DropDead(Graph& graph, const Target& target) {
  std::vector<bool> read(graph.buffers.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    bool live = false;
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

void ChooseLayouts(Graph& graph, const Target& /*target*/) {
  const std::vector<Uses> uses = CountUses(graph);
  std::vector<bool> changed(graph.buffers.size());
  for (Node& node : graph.nodes) {
    const TensorView* model = nullptr;
    ForEachTensor(node.call, [&](TensorView& view, bool reads, bool /*writes*/) {
      if (changed[graph.IndexOf(view)]) view = graph.BufferOf(view).view;
      bool broadcasts = false;
      for (int k = 0; k < view.rank; ++k) broadcasts |= view.dims[k] > 1 && view.strides[k] == 0;
      if (model == nullptr && reads && !broadcasts) model = &view;
    });
    const std::optional<TensorView> best = BestLayoutOfResult(node.call);
    if (best) model = &*best;
    if (model == nullptr || model->row_major || !KeepsLayout(*node.call.op)) continue;
    ForEachTensor(node.call, [&](TensorView& view, bool /*reads*/, bool writes) {
      const int buffer = graph.IndexOf(view);
      if (!writes || view.size == 1 || view.rank != model->rank || !view.row_major) return;
      if (!IsFloat(view.dtype) && !node.call.op->has_formula())
        return;  // It may hold a mask's bytes.
      if (!IsSingleValue(graph, uses, view) || !uses[buffer].always_whole) return;
      view = graph.buffers[buffer].view = LaidOutLike(view, *model);
      changed[buffer] = true;
    });
  }
}

}  // namespace opsnn
