#include "backend/graph.h"

#include <utility>

namespace opsnn {
namespace {

[[noreturn]] void RefuseEvents() {
  Fail(Fault::kUnsupported, "stream: events are not supported on a stream that is being captured");
}

}  // namespace

std::shared_ptr<Queue> Graph::TakePausedQueue() {
  const std::lock_guard lock(mutex_);
  return std::exchange(paused_, nullptr);
}

std::shared_ptr<Queue> Graph::paused() {
  const std::lock_guard lock(mutex_);
  return paused_;
}

void Graph::Replay(Queue& queue) {
  const std::lock_guard lock(mutex_);
  for (const auto& step : steps_) step(queue);
}

std::set<uintptr_t> Graph::Addresses() {
  const std::lock_guard lock(mutex_);
  return addresses_;
}

void Graph::Record(std::function<void(Queue&)> step, const std::vector<const void*>& addresses) {
  const std::lock_guard lock(mutex_);
  for (const void* address : addresses) addresses_.insert(reinterpret_cast<uintptr_t>(address));
  steps_.push_back(std::move(step));
}

void Graph::Launch(const std::shared_ptr<Task>& task, const Call& call, void* workspace) {
  std::vector<const void*> addresses = {workspace};
  for (const int p : ParamsIn(call.used)) {
    for (const TensorView& tensor : call.tensors_of(p)) {
      if (tensor.size > 0) addresses.push_back(tensor.data());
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

void Graph::Copy(const CopyRegion& region) {
  Record([=](Queue& queue) { queue.Copy(region); }, {region.to, region.from});
}

void Graph::Fill(void* to, uint8_t value, size_t count) {
  Record([=](Queue& queue) { queue.Fill(to, value, count); }, {to});
}

std::shared_ptr<Marker> Graph::Mark() { RefuseEvents(); }

void Graph::WaitFor(const std::shared_ptr<Marker>& /*marker*/) { RefuseEvents(); }

bool Graph::Idle() {
  const auto queue = paused();
  return queue == nullptr || queue->Idle();
}

void Graph::Finish() {
  if (const auto queue = paused()) queue->Finish();
}

void Graph::Synchronize() {
  if (const auto queue = paused()) queue->Synchronize();
}

}  // namespace opsnn
