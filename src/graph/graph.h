// A graph is a flat array of checked calls over buffers, which take effect in order. A view makes
// no node: it is a TensorView whose `base` is a stand-in address that names its buffer.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/shape.h"
#include "engine/operator.h"

namespace opsnn {

class Task;

// The engine of composites.
inline constexpr std::string_view kGraphEngine = "graph";
inline constexpr AnyLowering kComposed{kGraphEngine};

inline constexpr int kMaxNodes = 1 << 18;

// Stand-in addresses are this many bits apart, so views of smaller buffers never seem to meet.
inline constexpr int kBufferBits = 42;
inline constexpr int64_t kMaxBufferBytes = int64_t{1} << (kBufferBits - 1);

struct Buffer {
  // The numbers are those of opsnnGraphRole.
  enum class Role { kInput, kOutput, kState, kConstant, kTemporary };

  Role role;
  TensorView view;  // All of it, with its first element at its stand-in address.
  // Of one whose address comes with each run: its place among the tensors of that call.
  int argument = -1;
  std::string_view name;               // Of that parameter, in a composite.
  std::byte* address = nullptr;        // Of a constant's first element.
  std::shared_ptr<std::byte> storage;  // Of a constant that a pass has computed.

  bool is_temporary() const { return role == Role::kTemporary; }
  int64_t bytes() const;
  // More than 0 with negative strides.
  int64_t bytes_before_first() const;
};

// The node that the user added, which errors name. The parts of an eager composite have none.
struct Origin {
  int node = -1;
  std::string_view name;
};

struct Node {
  Call call;  // A pass drops the node by setting call.op to null.
  Origin origin;
  std::shared_ptr<const Operator> fused;  // Owns call.op, if a pass made that.
  // A captured node comes with its plan, and with the workspace that the client gave it.
  std::shared_ptr<Task> task;
  void* workspace = nullptr;
};

class Graph {
 public:
  // Returns the buffer's view.
  TensorView AddBuffer(Buffer::Role role, const TensorView& like);
  TensorView AddTemporary(DType dtype, std::span<const int64_t> shape) {
    return AddBuffer(Buffer::Role::kTemporary, DenseView(dtype, shape));
  }

  // Returns the call with a buffer in place of each of its tensors.
  Call AddArguments(const Call& call);

  // Takes a checked call.
  void Append(Call call);

  void EraseDroppedNodes();

  int IndexOf(const TensorView& view) const {
    return captured ? 0 : static_cast<int>(std::bit_cast<uintptr_t>(view.base) >> kBufferBits) - 1;
  }
  const Buffer& BufferOf(const TensorView& view) const { return buffers[IndexOf(view)]; }

  std::vector<Buffer> buffers;
  std::vector<Node> nodes;
  Origin origin;  // Of the nodes that are appended next.

  // A capture knows addresses only. Its views keep those, and all memory is its one buffer, which
  // the client may read and write between runs.
  bool captured = false;
};

// Calls visit(view, reads, writes) for each tensor of a call that is in use and not empty.
template <class SomeCall, class Visit>
void ForEachTensor(SomeCall& call, const Visit& visit) {
  for (const int p : ParamsIn(call.used)) {
    for (auto& view : call.tensors_of(p)) {
      if (view.size > 0) visit(view, call.param(p).reads, call.writes(p));
    }
  }
}

// Puts the node's number and operator in front of any error of `body`.
template <class Body>
auto NamingNode(const Origin& origin, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    if (origin.node < 0) throw;
    Fail(error.fault(), "node ", origin.node, ", ", origin.name, ": ", error.what());
  }
}

// The same elements in the same order under another shape, if strides can express that.
std::optional<TensorView> Reshaped(const TensorView& view, std::span<const int64_t> shape);

}  // namespace opsnn
