// What the runtime's entry points share: the thread's current device, and streams.
#pragma once

#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "acl/acl_rt.h"
#include "backend/device.h"

namespace opsnn {

// That of the thread's current context; OPSNN_DEVICE in the default context.
Device& CurrentDevice();

struct StreamState {
  static constexpr std::string_view kDescription = "a stream from aclrtCreateStream";
  Device& device;
  std::shared_ptr<Queue> queue;
  bool capturing = false;  // The queue is then a Graph.
};

// Null is the default stream of the current device.
std::shared_ptr<StreamState> FindStream(aclrtStream stream);

// Likewise, but refuses one that is being captured.
std::shared_ptr<StreamState> FindLiveStream(aclrtStream stream);

void SynchronizeAllStreams();

// Those from aclrtMalloc that hold any of the addresses. Their memory outlives aclrtFree.
std::vector<std::shared_ptr<std::byte>> AllocationsHolding(const std::set<uintptr_t>& addresses);

}  // namespace opsnn
