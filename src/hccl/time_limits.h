// How long a rank waits for the others.
#pragma once

#include <optional>
#include <string>

#include "hccl/failure.h"

namespace opsnn::hccl {

struct TimeLimits {
  TimeLimit joining;
  TimeLimit exchanging;
};

// From the environment and the process group. `configured` is a configuration's hcclExecTimeOut.
TimeLimits TimeLimitsOf(const std::string& name, int size, int configured);

// The time-out of the torch.distributed group whose communicator has this name, or of the default
// group. Nothing if this process is no Python program with such a group.
std::optional<double> SecondsOfProcessGroup(const std::string& name);

}  // namespace opsnn::hccl
