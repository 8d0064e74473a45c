#include "compile/capture.h"

#include <bit>
#include <functional>
#include <utility>

#include "backend/blocks.h"
#include "engine/addresses.h"
#include "math/float_mode.h"

namespace opsnn {
namespace {

[[noreturn]] void RefuseEvents() {
  Fail(Fault::kUnsupported, "stream: events are not supported on a stream that is being captured");
}

const void* FirstByteOf(const TensorView& tensor) {
  return std::bit_cast<const void*>(AddressRangeOf(tensor).begin);
}

// A copy or a fill. It has no tensors, and no pass moves anything across it.
constexpr Operator kCopy{{.name = "copy"}}, kFill{{.name = "fill"}};

struct Transfer final : Task {
  explicit Transfer(std::function<void(Queue&)> to_queue) : submit(std::move(to_queue)) {}
  void Run(const Call& /*call*/, void* /*workspace*/) override {
    Fail(Fault::kInternal, "a transfer needs a queue");
  }
  void Explain(const Call& /*call*/, Json& /*explanation*/) override {}

  std::function<void(Queue&)> submit;
};

}  // namespace

Recording::Recording(Device& device, std::shared_ptr<Queue> paused)
    : device_(device), paused_(std::move(paused)) {
  graph_.captured = true;
  graph_.buffers.push_back({Buffer::Role::kState, DenseView(kUint8, {})});
}

void Recording::EndRecording() {
  std::shared_ptr<Queue> released;  // After the lock.
  const std::lock_guard lock(TableMutex());
  released.swap(paused_);
}

std::shared_ptr<Queue> Recording::paused() {
  const std::lock_guard lock(TableMutex());
  return paused_;
}

void Recording::Replay(Queue& queue) {
  const std::lock_guard lock(replaying_);
  if (compiled_ == nullptr) {
    const FloatMode mode(Subnormals::kKeep);
    const Target target{CurrentSettings(), device_};
    Graph graph = graph_;
    RunPasses(graph, target);
    auto compiled = std::make_shared<GraphTask>(std::move(graph), target);
    if (compiled->arena().bytes > 0) arena_ = device_.Allocate(compiled->arena().bytes, false);
    compiled_ = std::move(compiled);
    graph_ = {};
  }
  for (size_t n = 0; n < compiled_->planned().size(); ++n) {
    const Node& node = compiled_->graph().nodes[n];
    NamingNode(node.origin, [&] {
      if (node.call.op == &kCopy || node.call.op == &kFill) {
        return static_cast<Transfer&>(*node.task).submit(queue);
      }
      if (node.task != nullptr) return queue.Launch(node.task, node.call, node.workspace);
      // The queue may be another capture's, which then keeps this one's fused operators alive.
      queue.Launch({compiled_, compiled_->planned()[n].task.get()}, node.call,
                   arena_.get() + compiled_->arena().workspaces[n]);
    });
  }
}

void Recording::Record(Node node, const std::vector<const void*>& addresses) {
  std::set<std::shared_ptr<std::byte>> blocks;
  for (const void* address : addresses) blocks.insert(ShareBlock(address));
  const std::lock_guard lock(TableMutex());
  if (paused_ == nullptr)
    Refuse("stream: expected a capture that goes on, given one that has ended");
  node.origin = {static_cast<int>(graph_.nodes.size()), node.call.op->name};
  graph_.nodes.push_back(std::move(node));
  blocks_.merge(blocks);
}

void Recording::Launch(const std::shared_ptr<Task>& task, const Call& call, void* workspace) {
  std::vector<const void*> addresses;
  if (task->WorkspaceBytes() > 0) addresses.push_back(workspace);
  ForEachTensor(call, [&](const TensorView& view, bool /*reads*/, bool /*writes*/) {
    addresses.push_back(FirstByteOf(view));
  });
  Record({.call = call, .task = task, .workspace = workspace}, addresses);
}

void Recording::Copy(const CopyRegion& region) {
  const auto copy = std::make_shared<Transfer>([=](Queue& queue) { queue.Copy(region); });
  Record({.call = {&kCopy}, .task = copy}, {region.to, region.from});
}

void Recording::Fill(void* to, uint8_t value, size_t count) {
  const auto fill = std::make_shared<Transfer>([=](Queue& queue) { queue.Fill(to, value, count); });
  Record({.call = {&kFill}, .task = fill}, {to});
}

std::shared_ptr<Marker> Recording::Mark() { RefuseEvents(); }

void Recording::WaitFor(const std::shared_ptr<Marker>& /*marker*/) { RefuseEvents(); }

bool Recording::Idle() {
  const auto queue = paused();
  return queue == nullptr || queue->Idle();
}

void Recording::Finish() {
  if (const auto queue = paused()) queue->Finish();
}

void Recording::Synchronize() {
  if (const auto queue = paused()) queue->Synchronize();
}

}  // namespace opsnn
