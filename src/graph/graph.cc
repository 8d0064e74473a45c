#include "graph/graph.h"

#include "engine/addresses.h"

namespace opsnn {

int64_t Buffer::bytes() const {
  const AddressRange range = AddressRangeOf(view);
  return view.size > 0 ? static_cast<int64_t>(range.end - range.begin) : 0;
}

int64_t Buffer::bytes_before_first() const {
  return static_cast<int64_t>(std::bit_cast<uintptr_t>(view.base) - AddressRangeOf(view).begin);
}

TensorView Graph::AddBuffer(Buffer::Role role, const TensorView& like) {
  constexpr size_t kMaxBuffers = (size_t{1} << (63 - kBufferBits)) - 1;
  if (buffers.size() == kMaxBuffers) {
    Refuse("graph: expected at most ", kMaxBuffers, " values, given more");
  }
  TensorView view = like;
  view.base = std::bit_cast<std::byte*>(uintptr_t{buffers.size() + 1} << kBufferBits);
  // An element of int4 has no address of its own, so such a view keeps its offset.
  if (view.dtype != kInt4) {
    view.lowest -= view.offset;
    view.highest -= view.offset;
    view.offset = 0;
  }
  buffers.push_back({role, view});
  return view;
}

Call Graph::AddArguments(const Call& call) {
  Call placed = call;
  buffers.reserve(buffers.size() + call.tensors.size());
  for (const int p : ParamsIn(call.op->sorts.tensors)) {
    using enum Buffer::Role;
    const Buffer::Role role = !call.writes(p) ? kInput : call.param(p).reads ? kState : kOutput;
    for (TensorView& view : placed.tensors_of(p)) {
      view = AddBuffer(role, view);
      buffers.back().name = call.param(p).name;
      buffers.back().argument = static_cast<int>(&view - placed.tensors.data());
    }
  }
  return placed;
}

void Graph::Append(Call call) {
  if (nodes.size() == kMaxNodes)
    Refuse("graph: expected at most ", kMaxNodes, " nodes, given more");
  nodes.push_back({std::move(call), origin});
}

void Graph::EraseDroppedNodes() {
  std::erase_if(nodes, [](const Node& node) { return node.call.op == nullptr; });
}

std::optional<TensorView> Reshaped(const TensorView& view, std::span<const int64_t> shape) {
  if (std::ranges::equal(view.shape(), shape)) return view;
  if (view.size == 0 || DenseView(kUint8, shape).size != view.size) return std::nullopt;
  // From the fastest axis, `left` elements that lie `stride` apart are still to be handed out.
  Shape strides = shape;
  int64_t left = 1, stride = 0;
  int from = view.rank;
  for (int axis = strides.rank() - 1; axis >= 0; --axis) {
    while (left % shape[axis] != 0) {
      if (view.dims[--from] == 1) continue;
      if (left == 1) stride = view.strides[from];
      if (view.strides[from] != stride * left) return std::nullopt;
      left *= view.dims[from];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return Restrided(view, shape, strides);
}

}  // namespace opsnn
