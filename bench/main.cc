// Runs each target as a Google Benchmark, then prints what was measured beside what is aimed for.
// Only a wrong result or an error fails the program: a missed target may be a busy machine.
#include <benchmark/benchmark.h>

#include <cstdio>
#include <exception>
#include <optional>
#include <string_view>
#include <vector>

#include "limits/limits.h"
#include "targets.h"

namespace opsnn::bench {
namespace {

struct Row {
  const Target* target;
  std::optional<Measurement> measurement;
  std::string error;
};

void Run(benchmark::State& state, const Target* target, std::vector<Row>* rows) {
  Row& row = rows->emplace_back(Row{target});
  for ([[maybe_unused]] auto iteration : state) {
    try {
      row.measurement = target->measure();
    } catch (const std::exception& error) {
      row.error = error.what();
      state.SkipWithError(error.what());
      break;
    }
    state.SetIterationTime(row.measurement->seconds);
    state.counters["ratio"] = row.measurement->ratio;
  }
}

// Returns whether every row has a measurement. The table goes to stderr, as Google Benchmark's own
// preamble does, which leaves stdout to --benchmark_format.
bool PrintTable(const std::vector<Row>& rows) {
  size_t met = 0, failed = 0;
  std::string_view heading;
  for (const auto& [target, measurement, error] : rows) {
    const Goal& goal = target->goal;
    if (heading != goal.description) std::fprintf(stderr, "\n%s\n", goal.description);
    heading = goal.description;
    std::fprintf(stderr, "  %-42s", target->name.c_str());
    if (!measurement) {
      std::fprintf(stderr, "FAILED: %s\n", error.c_str());
      ++failed;
      continue;
    }
    const bool is_met = goal.MetBy(measurement->ratio);
    met += is_met;
    std::fprintf(stderr, "%7.3f  %s %-4g %-6s  %s\n", measurement->ratio,
                 goal.direction == Goal::kAtLeast ? ">=" : "<=", goal.bound,
                 is_met ? "met" : "MISSED", measurement->detail.c_str());
  }
  if (!rows.empty()) std::fprintf(stderr, "\n%zu of %zu targets met\n", met, rows.size());
  return failed == 0;
}

bool RunTargets() {
  const Runtime runtime;
  benchmark::AddCustomContext("opsnn", runtime.Describe());
  const int gigaflops = static_cast<int>(limits::ComputeLimit(runtime.threads()) / 1e9);
  benchmark::AddCustomContext("compute limit", std::to_string(gigaflops) + " GFLOP/s");

  const std::vector<Target> targets = AllTargets(runtime);
  std::vector<Row> rows;
  for (const Target& target : targets) {
    // A target does its own alternating and repeating, so it is one iteration here.
    benchmark::RegisterBenchmark(target.name.c_str(), Run, &target, &rows)
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }
  const size_t matched = benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return PrintTable(rows) && matched > 0;
}

}  // namespace
}  // namespace opsnn::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    return opsnn::bench::RunTargets() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "opsnn_bench: %s\n", error.what());
    return 1;
  }
}
