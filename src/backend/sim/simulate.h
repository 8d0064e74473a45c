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
  GlobalTensors tensors;
  // The names of the stages, if there are several. Between two comes a barrier, which every core
  // waits for and which nothing in the unified buffers outlasts.
  std::span<const std::string_view> stages;
  std::function<void(Core&)> kernel;
};

// The index is the depth of every queue, with 0 for the kernel's own.
inline constexpr std::string_view kBufferingNames[] = {"planned", "single", "double"};

struct Report {
  struct Stage {
    int64_t cores = 0;   // Those that did something.
    int64_t cycles = 0;  // Of the slowest.
  };

  bool simulated = true;  // False if it ran out of patience; then nothing else is set.
  Findings findings;
  std::vector<QueueShape> queues;  // Of the core that uses the most unified buffer.
  std::map<int64_t, std::vector<GlobalMemory::Stored>> stores;
  // If there was no error. The timelines join those of each stage's slowest core.
  std::vector<Stage> stages;
  std::optional<std::array<Timeline, 3>> timelines;
};

// A run without data, which reads and writes no tensor, of at most `patience` steps.
Report Rehearse(const Program& program, int64_t patience = INT64_MAX);

// The run with data. Throws the first error, which a rehearsal would have found too.
void Perform(const Program& program);

}  // namespace opsnn::sim
