#include "speed.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "workload/workload.h"

namespace opsnn::demo {

void ShowSpeed() {
  // Each operator's data is freed before the next one's is made.
  constexpr int64_t kMegabytes = 640, kTensors = 4, kRounds = 8;
  std::printf(
      "\nEach optimizer on %d MB of fp32 tensors, results checked against float64. The memory\n"
      "limit is the speed of a bare loop that only reads and writes the same bytes.\n\n"
      "  %-22s %9s %11s %13s %6s\n",
      static_cast<int>(kMegabytes), "operator", "step", "speed", "memory limit", "share");
  for (const char* name :
       {"FusedAdam", "AdamApplyOneWithDecay", "ApplyCenteredRMSProp", "ApplyAdadelta"}) {
    std::fflush(stdout);
    const int64_t streams = std::ssize(bench::FindOptimizer(name).streams);
    const int64_t elements = kMegabytes * 1'000'000 / kTensors / sizeof(float) / streams;
    bench::Workload workload(name, ACL_FLOAT, std::vector(kTensors, Shape{elements}));
    limits::MemoryLimit limit = workload.MemoryLimit();
    double seconds = HUGE_VAL, limit_seconds = 0;
    workload.CheckedStep();
    for (int round = 0; round < kRounds; ++round) {
      limit_seconds = limit.Measure();
      seconds = std::min(seconds, limits::Seconds([&] { workload.Step(); }));
    }
    workload.CheckedStep();
    std::printf("  %-22s %6.1f ms %6.1f GB/s %8.1f GB/s %5.0f%%\n", name, seconds * 1e3,
                limit.bytes() / seconds / 1e9, limit.bytes() / limit_seconds / 1e9,
                limit_seconds / seconds * 100);
  }
}

}  // namespace opsnn::demo
