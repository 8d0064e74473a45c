// A queue that records its work instead of doing it, and replays that on others.
#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <vector>

#include "backend/device.h"

namespace opsnn {

class Graph final : public Queue {
 public:
  // `paused` is the queue that it stands in for while it records.
  explicit Graph(std::shared_ptr<Queue> paused) : paused_(std::move(paused)) {}

  // Ends the recording.
  std::shared_ptr<Queue> TakePausedQueue();

  // One in each tensor, workspace and copied region.
  std::set<uintptr_t> Addresses();

  // Stops at the first step that fails.
  void Replay(Queue& queue);

  void Launch(const std::shared_ptr<Task>& task, const Call& call, void* workspace) override;
  void Copy(const CopyRegion& region) override;
  void Fill(void* to, uint8_t value, size_t count) override;
  std::shared_ptr<Marker> Mark() override;
  void WaitFor(const std::shared_ptr<Marker>& marker) override;

  // These concern the work that was submitted before the recording began.
  bool Idle() override;
  void Finish() override;
  void Synchronize() override;

 private:
  void Record(std::function<void(Queue&)> step, const std::vector<const void*>& addresses);
  std::shared_ptr<Queue> paused();

  std::mutex mutex_;  // Also keeps two replays apart: a task runs on one thread at a time.
  std::shared_ptr<Queue> paused_;
  std::vector<std::function<void(Queue&)>> steps_;
  std::set<uintptr_t> addresses_;
};

}  // namespace opsnn
