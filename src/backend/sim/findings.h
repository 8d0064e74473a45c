// What the simulator finds wrong with a kernel.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opsnn::sim {

enum class Problem {
  // Errors: the kernel is stopped.
  kOutOfBounds,
  kCoveredTwice,
  kNeverCovered,
  kUninitialised,
  kUbOverflow,
  kOperandOverflow,
  kAccumulatorOverflow,
  kMissingWait,
  kQueueMisuse,
  kPlanLayout,
  kKernelFailed,
  // Warnings: it is right, but slower than it could be.
  kIdleCores,
  kNoOverlap,
  kSmallCopy,
  kMisalignedCopy,
  kScatteredCopy,
  kRepeatedCopy,
};

inline constexpr std::string_view kProblemNames[] = {
    "out_of_bounds",    "covered_twice",        "never_covered", "uninitialised", "ub_overflow",
    "operand_overflow", "accumulator_overflow", "missing_wait",  "queue_misuse",  "plan_layout",
    "kernel_failed",    "idle_cores",           "no_overlap",    "small_copy",    "misaligned_copy",
    "scattered_copy",   "repeated_copy"};

constexpr std::string_view NameOf(Problem problem) {
  return kProblemNames[static_cast<int>(problem)];
}
constexpr bool IsError(Problem problem) { return problem < Problem::kIdleCores; }

// From the start of a tensor, of one of a core's memories or of the plan.
struct ByteRange {
  int64_t begin;
  int64_t end;
};

struct Place {
  std::optional<int64_t> core;
  std::optional<int64_t> tile;
  std::string buffer;
  std::optional<ByteRange> bytes;
};

struct Finding {
  Problem problem;
  Place place;
  std::string message;
  int64_t count = 1;
};

class Findings {
 public:
  // Records the error and throws it.
  [[noreturn]] void Stop(Problem problem, const Place& place, std::string_view what);

  // Only the first warning of each kind is worded: describe() returns its place and its text.
  template <class Describe>
  void Warn(Problem problem, const Describe& describe) {
    for (Finding& finding : all_) {
      if (finding.problem == problem) return void(++finding.count);
    }
    const auto [place, what] = describe();
    Add(problem, place, what);
  }

  const Finding* error() const;
  const std::vector<Finding>& all() const { return all_; }

 private:
  void Add(Problem problem, const Place& place, std::string_view what);

  std::vector<Finding> all_;  // An error comes first.
};

}  // namespace opsnn::sim
