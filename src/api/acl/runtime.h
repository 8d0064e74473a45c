// What the runtime's entry points share: the thread's current device, and streams.
#pragma once

#include <memory>
#include <string_view>
#include <thread>

#include "acl/acl_rt.h"
#include "backend/device.h"

namespace opsnn {

// That of the thread's current context; OPSNN_DEVICE in the default context.
Device& CurrentDevice();

void CheckDeviceId(int32_t id);

// Which of the OPSNN_DEVICE_COUNT devices the thread is on. Always 0 on cuda.
int32_t CurrentPresentedId();

struct Capture;
struct TaskGroup;

struct StreamState {
  static constexpr std::string_view kDescription = "a stream from aclrtCreateStream";
  Device& device;
  std::shared_ptr<Queue> queue;
  // During a capture the queue is a Recording, and these say what to go back to, and who began it.
  std::shared_ptr<StreamState> paused;
  std::thread::id captor;
  std::shared_ptr<Capture> capture;  // Null while a task group is being updated.
  std::shared_ptr<TaskGroup> group;  // The one that is being recorded or updated, if any.

  bool capturing() const { return paused != nullptr; }
};

// What a stream is filed under. Here and below, null is the current device's default stream.
void* StreamKey(aclrtStream stream);

std::shared_ptr<StreamState> FindStream(aclrtStream stream);

// Likewise, but refuses one that is being captured.
std::shared_ptr<StreamState> FindLiveStream(aclrtStream stream);

void SynchronizeAllStreams();

// If the marker is of a capture that goes on, the stream becomes part of that capture until it
// ends.
void JoinCaptureBehind(const Marker& marker, aclrtStream stream);

// The name of the function that returned this address.
std::string_view AllocatorOf(uintptr_t block);

}  // namespace opsnn
