// The time model. A core has three units, each doing its own steps in order and waiting only for
// the buffers that a step needs. It has never been calibrated on hardware.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opsnn::sim {

enum Unit { kMoveIn, kCompute, kMoveOut };
inline constexpr std::string_view kUnitNames[] = {"move_in", "compute", "move_out"};

// `depth` buffers of `bytes` each, side by side in the unified buffer.
struct QueueShape {
  std::string name;
  int64_t depth;
  int64_t bytes;
  int64_t address;
};

inline int64_t UsedBytes(std::span<const QueueShape> queues) {
  return queues.empty() ? 0 : queues.back().address + queues.back().depth * queues.back().bytes;
}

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
  int64_t busy[3] = {};  // By unit.
  int64_t overlap = 0;   // Of computing with either move.
  std::vector<Event> events;

  // Adds the next stage, which starts when this one has ended. The longer one names the core.
  void Append(const Timeline& next);
};

// Replays the steps with `depth` buffers in every queue; with each queue's own if that is 0.
Timeline Schedule(const StepLog& log, std::span<const QueueShape> queues, int64_t depth);

}  // namespace opsnn::sim
