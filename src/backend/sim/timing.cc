#include "backend/sim/timing.h"

#include <algorithm>
#include <utility>

namespace opsnn::sim {
namespace {

using Interval = std::pair<int64_t, int64_t>;

// The length of the union.
int64_t Covered(std::vector<Interval> intervals) {
  std::sort(intervals.begin(), intervals.end());
  int64_t total = 0;
  int64_t reached = 0;
  for (const auto& [begin, end] : intervals) {
    total += std::max<int64_t>(end - std::max(begin, reached), 0);
    reached = std::max(reached, end);
  }
  return total;
}

}  // namespace

void Timeline::Append(const Timeline& next) {
  for (Event event : next.events) {
    event.begin += cycles;
    event.end += cycles;
    if (events.size() < kMostEvents) events.push_back(std::move(event));
  }
  if (next.cycles > cycles) core = next.core;
  cycles += next.cycles;
  for (const Unit unit : {kMoveIn, kCompute, kMoveOut}) busy[unit] += next.busy[unit];
  overlap += next.overlap;
}

Timeline Schedule(const StepLog& log, std::span<const QueueShape> queues, int64_t depth) {
  struct LastUse {
    int64_t write = 0;
    int64_t any = 0;
  };
  std::vector<std::vector<LastUse>> buffers;
  for (const QueueShape& queue : queues) buffers.emplace_back(depth > 0 ? depth : queue.depth);
  const auto last_use = [&](const StepLog::Touch& touch) -> LastUse& {
    return buffers[touch.queue][touch.tile % std::ssize(buffers[touch.queue])];
  };

  Timeline timeline;
  int64_t unit_free[3] = {};
  std::vector<Interval> moves;
  std::vector<Interval> all;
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

    timeline.cycles = std::max(timeline.cycles, end);
    timeline.busy[step.unit] += step.cycles;
    all.emplace_back(begin, end);
    if (step.unit != kCompute) moves.emplace_back(begin, end);
    if (timeline.events.size() < Timeline::kMostEvents) {
      timeline.events.push_back(
          {step.unit, touches[0].tile, queues[touches[0].queue].name, begin, end});
    }
  }
  timeline.overlap = Covered(std::move(moves)) + timeline.busy[kCompute] - Covered(std::move(all));
  return timeline;
}

}  // namespace opsnn::sim
