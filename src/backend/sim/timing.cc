#include "backend/sim/timing.h"

#include <algorithm>
#include <utility>

namespace opsnn::sim {
namespace {

using TimeSpan = std::pair<int64_t, int64_t>;

// The length of the union.
int64_t Covered(std::vector<TimeSpan> intervals) {
  std::sort(intervals.begin(), intervals.end());
  int64_t total = 0;
  int64_t reached = 0;
  for (const auto& [begin, end] : intervals) {
    total += std::max<int64_t>(end - std::max(begin, reached), 0);
    reached = std::max(reached, end);
  }
  return total;
}

// Calls visit(step, its first touch, begin, end) for each step.
template <class Visit>
void Replay(const StepLog& log, std::span<const QueueShape> queues, int64_t depth,
            const Visit& visit) {
  struct LastUse {
    int64_t write = 0;
    int64_t any = 0;
  };
  std::vector<std::vector<LastUse>> buffers;
  for (const QueueShape& queue : queues) buffers.emplace_back(depth > 0 ? depth : queue.depth);
  const auto last_use = [&](const StepLog::Touch& touch) -> LastUse& {
    return buffers[touch.queue][touch.tile % std::ssize(buffers[touch.queue])];
  };

  int64_t unit_free[std::size(kUnits)] = {};
  auto next_touch = log.touches.begin();
  for (const StepLog::Step& step : log.steps) {
    const std::span touches(next_touch,
                            log.touches.begin() + static_cast<int64_t>(step.touches_end));
    next_touch += std::ssize(touches);

    int64_t begin = unit_free[step.unit];
    for (const auto& touch : touches) {
      begin = std::max(begin, touch.writes ? last_use(touch).any : last_use(touch).write);
    }
    const int64_t end = unit_free[step.unit] = begin + step.cycles;
    for (const auto& touch : touches) {
      last_use(touch).any = std::max(last_use(touch).any, end);
      if (touch.writes) last_use(touch).write = end;
    }
    visit(step, touches[0], begin, end);
  }
}

}  // namespace

bool Timeline::is_bound_by_copies() const {
  return std::max(busy[kMoveIn], busy[kMoveOut]) >= std::max(busy[kCompute], busy[kMatrix]);
}

void Timeline::Append(const Timeline& next) {
  for (Event event : next.events) {
    event.begin += cycles;
    event.end += cycles;
    if (events.size() < kMostEvents) events.push_back(std::move(event));
  }
  if (next.cycles > cycles) core = next.core;
  cycles += next.cycles;
  for (const Unit unit : kUnits) busy[unit] += next.busy[unit];
  computing += next.computing;
  overlap += next.overlap;
}

int64_t CyclesOf(const StepLog& log, std::span<const QueueShape> queues, int64_t depth) {
  int64_t cycles = 0;
  Replay(log, queues, depth,
         [&](const auto&, const auto&, int64_t, int64_t end) { cycles = std::max(cycles, end); });
  return cycles;
}

Timeline Schedule(const StepLog& log, std::span<const QueueShape> queues, int64_t depth) {
  Timeline timeline;
  std::vector<TimeSpan> moves, computations, all;
  Replay(log, queues, depth, [&](const auto& step, const auto& touch, int64_t begin, int64_t end) {
    timeline.cycles = std::max(timeline.cycles, end);
    timeline.busy[step.unit] += step.cycles;
    all.emplace_back(begin, end);
    (step.unit == kMoveIn || step.unit == kMoveOut ? moves : computations).emplace_back(begin, end);
    if (timeline.events.size() < Timeline::kMostEvents) {
      timeline.events.push_back({step.unit, touch.tile, queues[touch.queue].name, begin, end});
    }
  });
  timeline.computing = Covered(std::move(computations));
  timeline.overlap = Covered(std::move(moves)) + timeline.computing - Covered(std::move(all));
  return timeline;
}

}  // namespace opsnn::sim
