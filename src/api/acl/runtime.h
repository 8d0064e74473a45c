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

struct StreamState {
  static constexpr std::string_view kDescription = "a stream from aclrtCreateStream";
  Device& device;
  std::shared_ptr<Queue> queue;
  // During a capture the queue is a Recording, and these say what to go back to, and who began it.
  std::shared_ptr<StreamState> paused;
  std::thread::id captor;

  bool capturing() const { return paused != nullptr; }
};

// Null is the default stream of the current device.
std::shared_ptr<StreamState> FindStream(aclrtStream stream);

// Likewise, but refuses one that is being captured.
std::shared_ptr<StreamState> FindLiveStream(aclrtStream stream);

void SynchronizeAllStreams();

// The name of the function that returned this address.
std::string_view AllocatorOf(uintptr_t block);

}  // namespace opsnn
