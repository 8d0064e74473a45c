// Where this process listens.
#pragma once

#include <sys/socket.h>

#include <array>

namespace opsnn::hccl {

struct Interface {
  sockaddr_storage address;  // With port 0.
  bool is_loopback;
};

// Loopback, unless HCCL_SOCKET_IFNAME names another: a list of names or their beginnings, which
// after a "=" must match whole, and after a "^" are the ones to avoid.
Interface ChosenInterface();

// Equal for processes that share their loopback: those of one kernel and one network namespace.
using HostId = std::array<char, 64>;
HostId ThisHost();

}  // namespace opsnn::hccl
