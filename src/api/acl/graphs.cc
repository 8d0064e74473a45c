// Capture and replay.
#include <pthread.h>

#include <utility>
#include <vector>

#include "acl/acl_mdl.h"
#include "api/acl/runtime.h"
#include "api/guard.h"
#include "api/handles.h"
#include "compile/capture.h"

using namespace opsnn;

struct opsnn::Capture {
  static constexpr std::string_view kDescription = "a graph from aclmdlRICaptureEnd";
  Device& device;
  std::shared_ptr<Recording> work;
  void* origin;  // The key of the stream that began it.
  aclmdlRI handle = FreshHandle();

  // TableMutex guards these.
  bool ended = false;
  std::vector<void*> joined;  // Keys of streams.
  std::vector<aclrtTaskGrp> groups;
};

struct opsnn::TaskGroup {
  static constexpr std::string_view kDescription = "a task group from aclmdlRICaptureTaskGrpEnd";
  Device& device;
  std::shared_ptr<Recording> work;  // TableMutex guards it.
};

namespace {

using Graphs = HandleTable<Capture>;
using TaskGroups = HandleTable<TaskGroup>;
using CapturedStreams = HandleTable<StreamState>;

// Other threads may hold the old state, so it is replaced and not changed.
void Divert(void* key, const std::shared_ptr<StreamState>& state, std::shared_ptr<Recording> into,
            std::shared_ptr<Capture> capture, std::shared_ptr<TaskGroup> group = nullptr) {
  CapturedStreams::Get().Replace(
      key, std::make_shared<StreamState>(StreamState{state->device, std::move(into), state,
                                                     std::this_thread::get_id(), std::move(capture),
                                                     std::move(group)}));
}

std::shared_ptr<Recording> NewRecording(const StreamState& state) {
  return std::make_shared<Recording>(state.device, state.queue);
}

// Gives the stream back to what it did before, and returns what it has recorded since.
std::shared_ptr<Recording> EndDiversion(void* key, const StreamState& state) {
  auto recorded = std::static_pointer_cast<Recording>(state.queue);
  CapturedStreams::Get().Replace(key, state.paused);
  recorded->EndRecording();
  return recorded;
}

// Before memory is let go that a deferred replay may still use.
void FinishAll(const std::vector<std::shared_ptr<StreamState>>& streams, const Device& device) {
  for (const auto& stream : streams) {
    if (&stream->device == &device) stream->queue->Finish();
  }
}

void CheckSameDevice(const StreamState& state, const Device& captured_on) {
  if (&state.device != &captured_on) {
    Refuse("stream: expected one of the device that the graph was captured on, given another's");
  }
}

// Only the thread that forks lives on. Another's capture would never end, and would swallow the
// work that the child gives that stream.
[[gnu::constructor]] void DropCapturesOfLostThreads() {
  pthread_atfork(nullptr, nullptr, [] {
    CapturedStreams::Get().ChangeEachAfterFork([](std::shared_ptr<StreamState>& state) {
      while (state->capturing() && state->captor != std::this_thread::get_id()) {
        state = std::shared_ptr(state->paused);
      }
    });
  });
}

}  // namespace

void opsnn::JoinCaptureBehind(const Marker& marker, aclrtStream stream) {
  const std::shared_ptr<Recording> recording = Recording::Behind(marker);
  std::shared_ptr<Capture> capture;
  for (const auto& other : CapturedStreams::Get().All()) {
    if (other->queue == recording) capture = other->capture;
  }
  const auto state = FindStream(stream);
  if (capture == nullptr || capture == state->capture) return;
  if (state->capturing()) {
    Refuse("event: expected one of the stream's own capture, given one of another");
  }
  CheckSameDevice(*state, capture->device);
  state->queue->Finish();  // While it is diverted, waiting reaches the origin's earlier work only.
  void* key = StreamKey(stream);
  Divert(key, state, capture->work, capture);
  try {
    const std::lock_guard lock(TableMutex());
    if (!capture->ended) return capture->joined.push_back(key);
  } catch (...) {
    CapturedStreams::Get().Replace(key, state);
    throw;
  }
  CapturedStreams::Get().Replace(key, state);
}

aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode* mode) {
  return GuardRuntime(__func__, [&] {
    thread_local aclmdlRICaptureMode current = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;
    CheckEnum(*Required(mode, "mode"), ACL_MODEL_RI_CAPTURE_MODE_RELAXED, "mode");
    std::swap(*mode, current);
  });
}

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode) {
  return GuardRuntime(__func__, [&] {
    CheckEnum(mode, ACL_MODEL_RI_CAPTURE_MODE_RELAXED, "mode");
    const auto state = FindLiveStream(stream);
    const auto capture =
        std::make_shared<Capture>(Capture{state->device, NewRecording(*state), StreamKey(stream)});
    Divert(capture->origin, state, capture->work, capture);
  });
}

aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status,
                                aclmdlRI* graph) {
  return GuardRuntime(__func__, [&] {
    const auto state = FindStream(stream);
    *Required(status, "status") =
        state->capture ? ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE : ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    if (graph != nullptr) *graph = state->capture ? state->capture->handle : nullptr;
  });
}

aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* graph) {
  return GuardRuntime(__func__, [&] {
    Required(graph, "graph");
    const auto state = FindStream(stream);
    const std::shared_ptr<Capture>& capture = state->capture;
    if (capture == nullptr)
      Refuse("stream: expected one that is being captured, given one that is not");
    if (capture->origin != StreamKey(stream))
      Refuse("stream: expected the one that began the capture, given one that joined it");
    *graph = Graphs::Get().Add(capture, capture->handle);  // First, since this may fail.
    std::vector<void*> joined;
    {
      const std::lock_guard lock(TableMutex());
      capture->ended = true;
      joined.swap(capture->joined);
    }
    // A call that was refused may have kept the client from ending a task group. Its work is lost.
    const auto release = [&](void* key) {
      auto found = CapturedStreams::Get().FindOrNull(key);
      for (; found != nullptr && found->capture == capture; found = found->paused) {
        EndDiversion(key, *found);
      }
    };
    for (void* key : joined) release(key);
    release(capture->origin);
  });
}

aclError aclmdlRICaptureTaskGrpBegin(aclrtStream stream) {
  return GuardRuntime(__func__, [&] {
    const auto state = FindStream(stream);
    if (state->capture == nullptr || state->group != nullptr) {
      Refuse("stream: expected one that is being captured and is in no task group, given another");
    }
    const auto group = std::make_shared<TaskGroup>(TaskGroup{state->device, NewRecording(*state)});
    Divert(StreamKey(stream), state, group->work, state->capture, group);
  });
}

aclError aclmdlRICaptureTaskGrpEnd(aclrtStream stream, aclrtTaskGrp* group) {
  return GuardRuntime(__func__, [&] {
    Required(group, "group");
    const auto state = FindStream(stream);
    if (state->capture == nullptr || state->group == nullptr) {
      Refuse("stream: expected one with an open task group, given one without");
    }
    aclrtTaskGrp handle = FreshHandle();
    {
      const std::lock_guard lock(TableMutex());
      state->capture->groups.push_back(handle);
    }
    TaskGroups::Get().Add(state->group, handle);
    Recording::Submit(*state->paused->queue, [ended = state->group](Queue& queue) {
      std::unique_lock lock(TableMutex());
      const std::shared_ptr<Recording> work = ended->work;
      lock.unlock();
      work->Replay(queue);
    });
    EndDiversion(StreamKey(stream), *state);
    *group = handle;
  });
}

aclError aclmdlRICaptureTaskUpdateBegin(aclrtStream stream, aclrtTaskGrp group) {
  return GuardRuntime(__func__, [&] {
    const auto updated = TaskGroups::Get().Find(group, "group");
    const auto state = FindLiveStream(stream);
    CheckSameDevice(*state, updated->device);
    Divert(StreamKey(stream), state, NewRecording(*state), nullptr, updated);
  });
}

aclError aclmdlRICaptureTaskUpdateEnd(aclrtStream stream) {
  return GuardRuntime(__func__, [&] {
    const auto state = FindStream(stream);
    if (state->capture != nullptr || state->group == nullptr) {
      Refuse("stream: expected one that is updating a task group, given one that is not");
    }
    FinishAll(CapturedStreams::Get().All(), state->device);
    std::shared_ptr<Recording> work = EndDiversion(StreamKey(stream), *state);
    const std::lock_guard lock(TableMutex());  // The old work is released after it.
    state->group->work.swap(work);
  });
}

aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream) {
  return GuardRuntime(__func__, [&] {
    const auto capture = Graphs::Get().Find(graph, "graph");
    const auto state = FindStream(stream);
    CheckSameDevice(*state, capture->device);
    // It might be the group's own graph, which would then replay itself.
    if (state->group != nullptr) Refuse("stream: expected one in no task group, given one in one");
    capture->work->Replay(*state->queue);
  });
}

aclError aclmdlRIDestroy(aclmdlRI graph) {
  return GuardRuntime(__func__, [&] {
    const auto streams = CapturedStreams::Get().All();  // First, since this may fail.
    const auto capture = Graphs::Get().Remove(graph, "graph");
    FinishAll(streams, capture->device);
    for (aclrtTaskGrp group : capture->groups) {
      if (TaskGroups::Get().FindOrNull(group) != nullptr) TaskGroups::Get().Remove(group, "group");
    }
  });
}
