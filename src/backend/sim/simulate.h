// Runs a kernel on every core of a launch.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "backend/sim/core.h"

namespace opsnn::sim {

// A kernel with the tensors of one call.
struct BoundKernel {
  GlobalTensors tensors;
  std::function<void(Core&)> run;  // Once on each core in each stage.
  // The names of the stages, if there are several. Between two comes a barrier, which every core
  // waits for and which nothing in a core's own buffers outlasts.
  std::vector<std::string> stages = {};
  // The fewest results that it can give a core. Shares may differ by so many without a warning.
  int64_t grain = 1;
};

struct Program {
  const Call& call;
  const Settings& settings;
  const HardwareProfile& profile;
  const Launch& launch;
  BoundKernel kernel;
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
  std::vector<QueueShape> queues;  // Of the core, and the stage, that uses the most memory.
  GlobalMemory::Shares stores;
  // If there was no error. The timelines join those of each stage's slowest core.
  std::vector<Stage> stages;
  std::optional<std::array<Timeline, 3>> timelines;
  Traffic moved, needed;
  Arithmetic arithmetic;

  // The roofline: the time of the busiest kind of unit, were all cores to share out evenly the
  // arithmetic without padding and the traffic that is needed.
  double LeastCycles(const HardwareProfile& profile) const;
};

// A run without data, which reads and writes no tensor, of at most `patience` steps.
Report Rehearse(const Program& program, int64_t patience = INT64_MAX);

// The run with data. Throws the first error, and then leaves the outputs as they were.
void Perform(const Program& program);

}  // namespace opsnn::sim
