#include "speed.h"

#include <cstdio>

#include "workload/workload.h"

namespace opsnn::demo {

void ShowSpeed(const bench::Runtime& runtime) {
  // Each operator's data is freed before the next one's is made.
  constexpr int64_t kMegabytes = 640, kTensors = 4;
  std::printf(
      "\nEach optimizer on %d MB of fp32 tensors, results checked against float64. The memory\n"
      "limit is the speed of a bare loop that only reads and writes the same bytes.\n\n"
      "  %-22s %9s %11s %13s %6s\n",
      static_cast<int>(kMegabytes), "operator", "step", "speed", "memory limit", "share");
  for (const bench::Optimizer* optimizer : bench::InPlaceOptimizers()) {
    std::fflush(stdout);
    const int64_t elements =
        kMegabytes * 1'000'000 / kTensors / sizeof(float) / optimizer->streams.size();
    bench::Workload workload(runtime, *optimizer, ACL_FLOAT,
                             std::vector(kTensors, bench::Shape{elements}));
    const bench::Throughput result = bench::MeasureThroughput(workload, /*rounds=*/8);
    std::printf("  %-22s %6.1f ms %6.1f GB/s %8.1f GB/s %5.0f%%\n", optimizer->name,
                result.seconds * 1e3, result.bytes / result.seconds / 1e9,
                result.bytes / result.limit_seconds / 1e9, result.share() * 100);
  }
}

}  // namespace opsnn::demo
