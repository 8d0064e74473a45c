#include "compile/capture.h"

#include <bit>
#include <utility>

#include "backend/blocks.h"
#include "engine/addresses.h"
#include "math/float_mode.h"

namespace opsnn {
namespace {

// It stands for no moment in time, and counts as reached once its recording has ended.
struct RecordedMarker final : Marker {
  explicit RecordedMarker(std::weak_ptr<Recording> source) : recording(std::move(source)) {}
  bool Reached() override { return Recording::Behind(*this) == nullptr; }
  void Wait() override {
    if (!Reached()) Refuse("event: expected one of work that runs, given one of an open capture");
  }
  double Milliseconds() const override {
    Refuse("event: expected one that has a time, given one that was recorded in a capture");
  }

  std::weak_ptr<Recording> recording;
};

const void* FirstByteOf(const TensorView& tensor) {
  return std::bit_cast<const void*>(AddressRangeOf(tensor).begin);
}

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

std::shared_ptr<Recording> Recording::Behind(const Marker& marker) {
  const auto* recorded = dynamic_cast<const RecordedMarker*>(&marker);
  auto recording = recorded != nullptr ? recorded->recording.lock() : nullptr;
  return recording != nullptr && recording->paused() != nullptr ? recording : nullptr;
}

void Recording::Submit(Queue& queue, const QueueAction& action) {
  auto* recording = dynamic_cast<Recording*>(&queue);
  if (recording == nullptr) return action(queue);
  recording->Record(ActionNode([action](Queue& later) { Submit(later, action); }), {});
}

void Recording::Replay(Queue& queue) {
  const std::lock_guard lock(replaying_);
  if (compiled_ == nullptr) {
    const FloatMode mode(Subnormals::kKeep);
    compiled_ = std::make_unique<CompiledCapture>(graph_, Target{CurrentSettings(), device_});
    graph_ = {};
  }
  compiled_->SubmitTo(queue);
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
  Record(CopyNode(region), {region.to, region.from});
}

void Recording::Fill(void* to, uint8_t value, size_t count) {
  Record(FillNode(to, value, count), {to});
}

std::shared_ptr<Marker> Recording::Mark() {
  return std::make_shared<RecordedMarker>(weak_from_this());
}

void Recording::WaitFor(const std::shared_ptr<Marker>& marker) {
  if (Behind(*marker) == nullptr) marker->Wait();  // Now, and so before every replay.
}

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
