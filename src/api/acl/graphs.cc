// Capture and replay.
#include <pthread.h>

#include "acl/acl_mdl.h"
#include "api/acl/runtime.h"
#include "api/guard.h"
#include "api/handles.h"
#include "compile/capture.h"

using namespace opsnn;

namespace {

struct CapturedGraph {
  static constexpr std::string_view kDescription = "a graph from aclmdlRICaptureEnd";
  Device& device;
  std::shared_ptr<Recording> graph;
};
using Graphs = HandleTable<CapturedGraph>;

// Other threads may hold the old state, so it is replaced and not changed.
void Redirect(aclrtStream stream, const std::shared_ptr<StreamState>& state) {
  HandleTable<StreamState>::Get().Replace(stream != nullptr ? stream : &state->device, state);
}

// Only the thread that forks lives on. Another's capture would never end, and would swallow the
// work that the child gives that stream.
[[gnu::constructor]] void DropCapturesOfLostThreads() {
  pthread_atfork(nullptr, nullptr, [] {
    HandleTable<StreamState>::Get().ChangeEachAfterFork([](std::shared_ptr<StreamState>& state) {
      if (state->capturing() && state->captor != std::this_thread::get_id()) {
        state = std::shared_ptr(state->paused);
      }
    });
  });
}

}  // namespace

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode) {
  return GuardRuntime(__func__, [&] {
    CheckEnum(mode, ACL_MODEL_RI_CAPTURE_MODE_RELAXED, "mode");
    const auto state = FindLiveStream(stream);
    Redirect(stream, std::make_shared<StreamState>(StreamState{
                         state->device, std::make_shared<Recording>(state->device, state->queue),
                         state, std::this_thread::get_id()}));
  });
}

aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* graph) {
  return GuardRuntime(__func__, [&] {
    Required(graph, "graph");
    const auto state = FindStream(stream);
    if (!state->capturing())
      Refuse("stream: expected one that is being captured, given one that is not");
    const auto recorded = std::static_pointer_cast<Recording>(state->queue);
    *graph =
        Graphs::Get().Add(std::make_shared<CapturedGraph>(CapturedGraph{state->device, recorded}));
    Redirect(stream, state->paused);
    recorded->EndRecording();
  });
}

aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream) {
  return GuardRuntime(__func__, [&] {
    const auto captured = Graphs::Get().Find(graph, "graph");
    const auto state = FindStream(stream);
    if (&state->device != &captured->device) {
      Refuse("stream: expected one of the device that the graph was captured on, given another's");
    }
    captured->graph->Replay(*state->queue);
  });
}

aclError aclmdlRIDestroy(aclmdlRI graph) {
  return GuardRuntime(__func__, [&] {
    const auto streams = HandleTable<StreamState>::Get().All();  // First, since this may fail.
    const auto captured = Graphs::Get().Remove(graph, "graph");
    // A deferred replay may still use its memory.
    for (const auto& stream : streams) {
      if (&stream->device == &captured->device) stream->queue->Finish();
    }
  });
}
