// Streams and events.
#include <exception>
#include <map>
#include <utility>

#include "api/acl/runtime.h"
#include "api/guard.h"
#include "api/handles.h"
#include "backend/cuda/device.h"
#include "compile/capture.h"
#include "opsnn/cuda.h"

using namespace opsnn;

namespace {

using StreamTable = HandleTable<StreamState>;

class EventState {
 public:
  static constexpr std::string_view kDescription = "an event from aclrtCreateEvent";

  // Null until it is recorded.
  std::shared_ptr<Marker> marker() const {
    const std::lock_guard lock(TableMutex());
    return marker_;
  }
  void set_marker(std::shared_ptr<Marker> marker) {
    const std::lock_guard lock(TableMutex());
    marker_.swap(marker);
  }

 private:
  std::shared_ptr<Marker> marker_;
};
using Events = HandleTable<EventState>;

std::shared_ptr<Marker> MarkerOf(aclrtEvent event, std::string_view argument = "event") {
  return Events::Get().Find(event, argument)->marker();
}

std::shared_ptr<StreamState> NewStream(Device& device) {
  return std::make_shared<StreamState>(StreamState{device, device.CreateQueue()});
}

aclError CreateStream(std::string_view who, aclrtStream* stream) {
  return GuardRuntime(who, [&] {
    Required(stream, "stream");
    *stream = StreamTable::Get().Add(NewStream(CurrentDevice()));
  });
}

aclError DestroyStream(std::string_view who, aclrtStream stream) {
  return GuardRuntime(who,
                      [&] { StreamTable::Get().Remove(stream, "stream")->queue->Synchronize(); });
}

aclError CreateEvent(std::string_view who, aclrtEvent* event) {
  return GuardRuntime(who, [&] {
    Required(event, "event");
    *event = Events::Get().Add(std::make_shared<EventState>());
  });
}

}  // namespace

void* opsnn::StreamKey(aclrtStream stream) {
  if (stream != nullptr) return stream;
  Device* device = &CurrentDevice();
  const int32_t id = CurrentPresentedId();
  if (id == 0) return device;
  static constinit Lazy<std::map<std::pair<Device*, int32_t>, char>> keys;
  const std::lock_guard lock(TableMutex());
  return &keys.Get()[{device, id}];
}

std::shared_ptr<StreamState> opsnn::FindStream(aclrtStream stream) {
  StreamTable& streams = StreamTable::Get();
  if (stream != nullptr) return streams.Find(stream, "stream");
  // Of two threads racing to add a default stream, the first wins.
  void* key = StreamKey(nullptr);
  if (auto found = streams.FindOrNull(key)) return found;
  return streams.Find(streams.Add(NewStream(CurrentDevice()), key), "stream");
}

std::shared_ptr<StreamState> opsnn::FindLiveStream(aclrtStream stream) {
  auto state = FindStream(stream);
  if (state->capturing())
    Refuse("stream: expected one that runs its work, given one being captured");
  return state;
}

void opsnn::SynchronizeAllStreams() {
  std::exception_ptr first_fault;
  for (const auto& stream : StreamTable::Get().All()) {
    try {
      stream->queue->Synchronize();
    } catch (...) {
      if (!first_fault) first_fault = std::current_exception();
    }
  }
  if (first_fault) std::rethrow_exception(first_fault);
}

aclError aclrtCreateStream(aclrtStream* stream) { return CreateStream(__func__, stream); }

aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t /*priority*/,
                                     uint32_t /*flags*/) {
  return CreateStream(__func__, stream);
}

aclError opsnnAdoptCudaStream(aclrtStream* stream, int32_t deviceId, void* cudaStream) {
  return GuardRuntime(__func__, [&] {
    Required(stream, "stream");
    cuda::Gpu& gpu = cuda::GpuAt(deviceId);
    *stream = StreamTable::Get().Add(
        std::make_shared<StreamState>(StreamState{gpu, gpu.AdoptStream(cudaStream)}));
  });
}

aclError aclrtDestroyStream(aclrtStream stream) { return DestroyStream(__func__, stream); }

aclError aclrtDestroyStreamForce(aclrtStream stream) { return DestroyStream(__func__, stream); }

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return GuardRuntime(__func__, [&] { FindLiveStream(stream)->queue->Synchronize(); });
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t /*timeout*/) {
  return GuardRuntime(__func__, [&] { FindLiveStream(stream)->queue->Synchronize(); });
}

aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status) {
  return GuardRuntime(__func__, [&] {
    *Required(status, "status") = FindStream(stream)->queue->Idle() ? ACL_STREAM_STATUS_COMPLETE
                                                                    : ACL_STREAM_STATUS_NOT_READY;
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return GuardRuntime(__func__, [&] {
    const auto waiting = FindStream(stream);
    const auto marker = MarkerOf(event);
    if (marker == nullptr) return;
    if (Recording::Behind(*marker) != nullptr) return JoinCaptureBehind(*marker, stream);
    waiting->queue->WaitFor(marker);
  });
}

aclError aclrtCreateEvent(aclrtEvent* event) { return CreateEvent(__func__, event); }

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t /*flags*/) {
  return CreateEvent(__func__, event);
}

aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t /*flags*/) {
  return CreateEvent(__func__, event);
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return GuardRuntime(__func__, [&] { Events::Get().Remove(event, "event"); });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return GuardRuntime(__func__, [&] {
    Events::Get().Find(event, "event")->set_marker(FindStream(stream)->queue->Mark());
  });
}

aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  return GuardRuntime(__func__, [&] {
    FindStream(stream);
    Events::Get().Find(event, "event")->set_marker(nullptr);
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return GuardRuntime(__func__, [&] {
    if (const auto marker = MarkerOf(event)) marker->Wait();
  });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return GuardRuntime(__func__, [&] {
    const auto marker = MarkerOf(event);
    *Required(status, "status") = marker && marker->Reached() ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                                              : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  });
}

aclError aclrtQueryEventWaitStatus(aclrtEvent event, aclrtEventWaitStatus* status) {
  return GuardRuntime(__func__, [&] {
    const auto marker = MarkerOf(event);
    *Required(status, "status") = !marker || marker->Reached() ? ACL_EVENT_WAIT_STATUS_COMPLETE
                                                               : ACL_EVENT_WAIT_STATUS_NOT_READY;
  });
}

aclError aclrtEventElapsedTime(float* ms, aclrtEvent start, aclrtEvent end) {
  return GuardRuntime(__func__, [&] {
    const auto completed = [](aclrtEvent event, std::string_view argument) {
      auto marker = MarkerOf(event, argument);
      if (!marker || !marker->Reached()) {
        Refuse(argument, ": expected a completed event, given one that is not ",
               marker ? "complete" : "recorded");
      }
      return marker;
    };
    const auto began = completed(start, "start");
    *Required(ms, "ms") = static_cast<float>(completed(end, "end")->MillisecondsSince(*began));
  });
}
