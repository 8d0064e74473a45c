// The time model. A core has four units, each doing its own steps in order and waiting only for
// the buffers that a step needs. It has never been calibrated on hardware.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opsnn::sim {

enum Unit { kMoveIn, kCompute, kMoveOut, kMatrix };  // kCompute is the vector unit.
inline constexpr Unit kUnits[] = {kMoveIn, kCompute, kMoveOut, kMatrix};
inline constexpr std::string_view kUnitNames[] = {"move_in", "compute", "move_out", "matrix"};

// A core's three memories. The matrix unit reads the second and writes the third.
enum Space { kUnified, kOperands, kAccumulators, kSpaces };
inline constexpr std::string_view kSpaceNames[] = {"unified", "operand", "accumulator"};

// `depth` buffers of `bytes` each, side by side in one of those.
struct QueueShape {
  std::string name;
  Space space;
  int64_t depth;
  int64_t bytes;
  int64_t address;
  int64_t acquired = 0;
};

// What one core did, in program order.
struct StepLog {
  struct Touch {
    int64_t queue;
    int64_t tile;
    bool writes;
  };
  struct Step {
    Unit unit;
    int64_t cycles;
    size_t touches_end;  // Its touches follow those of the step before.
  };
  std::vector<Step> steps;
  std::vector<Touch> touches;
};

struct Timeline {
  struct Event {
    Unit unit;
    int64_t tile;
    std::string buffer;
    int64_t begin;
    int64_t end;
  };
  static constexpr size_t kMostEvents = 2000;

  int64_t core = 0;
  int64_t cycles = 0;
  int64_t busy[std::size(kUnits)] = {};
  int64_t computing = 0;  // On the vector unit, the matrix unit or both.
  int64_t overlap = 0;    // Of computing with either move.
  std::vector<Event> events;

  bool is_bound_by_copies() const;

  // Adds the next stage, which starts when this one has ended. The longer one names the core.
  void Append(const Timeline& next);
};

// Both replay the steps with `depth` buffers in every queue; with each queue's own if that is 0.
int64_t CyclesOf(const StepLog& log, std::span<const QueueShape> queues, int64_t depth);
Timeline Schedule(const StepLog& log, std::span<const QueueShape> queues, int64_t depth);

}  // namespace opsnn::sim
