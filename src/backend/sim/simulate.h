// Runs a kernel on every core of a launch.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "backend/sim/core.h"

namespace opsnn::sim {

struct Program {
  const Call& call;
  const HardwareProfile& profile;
  const Launch& launch;
  Layout::Order order;
  std::function<void(Core&)> kernel;
};

// The index is the depth of every queue, with 0 for the kernel's own.
inline constexpr std::string_view kBufferingNames[] = {"planned", "single", "double"};

struct Report {
  bool simulated = true;  // False if it ran out of patience; then nothing else is set.
  Findings findings;
  std::vector<QueueShape> queues;  // Of the core that uses the most unified buffer.
  std::map<int64_t, std::vector<GlobalMemory::Stored>> stores;
  std::optional<std::array<Timeline, 3>> timelines;  // Of the slowest core, if there was no error.
};

// A run without data, which reads and writes no tensor, of at most `patience` steps.
Report Rehearse(const Program& program, int64_t patience = INT64_MAX);

// The run with data. Throws the first error, which a rehearsal would have found too.
void Perform(const Program& program);

}  // namespace opsnn::sim
