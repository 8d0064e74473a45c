#include "backend/graph.h"

#include <bit>
#include <utility>

#include "backend/blocks.h"
#include "engine/addresses.h"

namespace opsnn {
namespace {

[[noreturn]] void RefuseEvents() {
  Fail(Fault::kUnsupported, "stream: events are not supported on a stream that is being captured");
}

const void* FirstByteOf(const TensorView& tensor) {
  return std::bit_cast<const void*>(AddressRangeOf(tensor).begin);
}

}  // namespace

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
  for (const auto& step : steps_) step(queue);
}

void Recording::Record(std::function<void(Queue&)> step,
                       const std::vector<const void*>& addresses) {
  std::set<std::shared_ptr<std::byte>> blocks;
  for (const void* address : addresses) blocks.insert(ShareBlock(address));
  const std::lock_guard lock(TableMutex());
  if (paused_ == nullptr)
    Refuse("stream: expected a capture that goes on, given one that has ended");
  steps_.push_back(std::move(step));
  blocks_.merge(blocks);
}

void Recording::Launch(const std::shared_ptr<Task>& task, const Call& call, void* workspace) {
  std::vector<const void*> addresses;
  if (task->WorkspaceBytes() > 0) addresses.push_back(workspace);
  for (const int p : ParamsIn(call.used)) {
    for (const TensorView& tensor : call.tensors_of(p)) {
      if (tensor.size > 0) addresses.push_back(FirstByteOf(tensor));
    }
  }
  const auto launch = [=](Queue& queue) {
    try {
      queue.Launch(task, call, workspace);
    } catch (const Error& error) {
      Fail(error.fault(), call.op->name, ": ", error.what());
    }
  };
  Record(launch, addresses);
}

void Recording::Copy(const CopyRegion& region) {
  Record([=](Queue& queue) { queue.Copy(region); }, {region.to, region.from});
}

void Recording::Fill(void* to, uint8_t value, size_t count) {
  Record([=](Queue& queue) { queue.Fill(to, value, count); }, {to});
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
