// A queue that records its work into a graph instead of doing it, and replays that on others.
#pragma once

#include <set>
#include <vector>

#include "compile/compiled_capture.h"
#include "core/fork.h"

namespace opsnn {

class Recording final : public Queue, public std::enable_shared_from_this<Recording> {
 public:
  // `paused` is the queue that it stands in for while it records.
  Recording(Device& device, std::shared_ptr<Queue> paused);

  void EndRecording();

  // The one that made this marker, if it is still recording.
  static std::shared_ptr<Recording> Behind(const Marker& marker);

  // Does it now, unless the queue is a Recording: then each replay does.
  static void Submit(Queue& queue, const QueueAction& action);

  // Once the recording has ended. The first replay compiles. Stops at the first node that fails.
  void Replay(Queue& queue);

  void Launch(const std::shared_ptr<Task>& task, const Call& call, void* workspace) override;
  void Copy(const CopyRegion& region) override;
  void Fill(void* to, uint8_t value, size_t count) override;

  // Work is replayed in the order of its recording, so neither of these adds a node.
  std::shared_ptr<Marker> Mark() override;
  void WaitFor(const std::shared_ptr<Marker>& marker) override;

  // These concern the work that was submitted before the recording began.
  bool Idle() override;
  void Finish() override;
  void Synchronize() override;

 private:
  // `addresses` has one in each tensor, workspace and copied region.
  void Record(Node node, const std::vector<const void*>& addresses);
  std::shared_ptr<Queue> paused();

  Device& device_;

  // TableMutex guards these three while they can change, which is until the recording ends.
  std::shared_ptr<Queue> paused_;
  Graph graph_;
  // Clients free a workspace as soon as its call is submitted, and llama.cpp's pool frees idle
  // buffers that a graph of its own still uses.
  std::set<std::shared_ptr<std::byte>> blocks_;

  // A task runs on one thread at a time. It keeps nothing from one run to the next, so a forked
  // child can start one that was interrupted.
  ForkResetMutex replaying_;
  std::unique_ptr<CompiledCapture> compiled_;
};

}  // namespace opsnn
