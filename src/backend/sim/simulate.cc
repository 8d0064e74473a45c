#include "backend/sim/simulate.h"

#include <algorithm>

#include "core/error.h"
#include "tiling/core_plans.h"

namespace opsnn::sim {
namespace {

// Enough for any kernel that makes progress, even one element at a time.
int64_t StepAllowance(const Call& call) {
  return (std::min(ElementCount(call), int64_t{1} << 50) + 4096) * 256;
}

size_t StageCount(const Program& program) { return std::max<size_t>(program.stages.size(), 1); }

// Calls after_core(core) for each core that ran a stage, a failing one too.
template <class AfterCore>
void RunCores(const Program& program, Machine& machine, GlobalMemory& global,
              AfterCore after_core) {
  const int64_t cores = program.launch.block_dim;
  if (cores > program.profile.cores) {
    machine.findings.Stop(
        Problem::kOutOfBounds, {.core = program.profile.cores},
        Concat("blockDim is ", cores, ", and the profile has ", program.profile.cores, " cores"));
  }
  for (size_t stage = 0; stage < StageCount(program); ++stage) {
    for (int64_t index = 0; index < cores; ++index) {
      Core core(machine, global, index, static_cast<int>(stage));
      try {
        program.kernel(core);
      } catch (const Error& error) {
        after_core(core);
        machine.findings.Stop(Problem::kKernelFailed, {.core = index}, error.what());
      }
      after_core(core);
    }
    global.PassBarrier();
  }
  global.CheckCoverage();
}

void WarnOfIdleCores(const Program& program, Report& report) {
  int64_t busiest = 0;
  int64_t most = 0;
  for (const auto& [core, stores] : report.stores) {
    int64_t elements = 0;
    for (const auto& store : stores) elements += store.end - store.start;
    if (elements > most) std::tie(busiest, most) = std::pair(core, elements);
  }
  // Sharing out the last few blocks is not possible, or not worth it.
  const int64_t even = CeilDiv(ElementCount(program.call), program.profile.cores);
  const int64_t block = program.profile.block_bytes / SizeOf(program.call.leaders().front().dtype);
  if (most <= even + even / 4 + 4 * block) return;
  report.findings.Warn(Problem::kIdleCores, [&] {
    return std::pair(Place{.core = busiest},
                     Concat(report.stores.size(), " of ", program.profile.cores,
                            " cores have work; this one has ", most,
                            " elements, where an even share is ", even));
  });
}

void WarnOfNoOverlap(Report& report, const Timeline& planned) {
  const auto stores = report.stores.find(planned.core);
  if (planned.overlap > 0 || planned.busy[kCompute] == 0) return;
  if (stores == report.stores.end() || stores->second.size() < 2) return;
  const auto single = std::find_if(report.queues.begin(), report.queues.end(),
                                   [](const QueueShape& queue) { return queue.depth == 1; });
  report.findings.Warn(Problem::kNoOverlap, [&] {
    Place place{.core = planned.core, .tile = 1};
    if (single != report.queues.end()) {
      place.buffer = single->name;
      place.bytes = {single->address, single->address + single->bytes};
    }
    return std::pair(place, Concat("in ", stores->second.size(),
                                   " tiles, nothing is ever computed during a copy",
                                   place.bytes ? "; give the queues two buffers" : ""));
  });
}

}  // namespace

Report Rehearse(const Program& program, int64_t patience) {
  const int64_t allowance = StepAllowance(program.call);
  Machine machine{program.call, program.profile, program.launch, false,
                  std::min(allowance, patience)};
  GlobalMemory global(program.call, program.tensors, program.profile.block_bytes, machine.findings);
  Report report;
  std::vector<std::array<Timeline, 3>> slowest_by_stage(StageCount(program));
  std::vector<int64_t> working(StageCount(program));
  try {
    RunCores(program, machine, global, [&](const Core& core) {
      if (UsedBytes(core.queues()) > UsedBytes(report.queues)) report.queues = core.queues();
      if (machine.findings.error() != nullptr) return;
      if (!core.log().steps.empty()) ++working[core.stage()];
      std::array<Timeline, 3>& slowest = slowest_by_stage[core.stage()];
      for (int64_t depth = 0; depth < std::ssize(slowest); ++depth) {
        Timeline timeline = Schedule(core.log(), core.queues(), depth);
        timeline.core = core.index();
        if (timeline.cycles > slowest[depth].cycles) slowest[depth] = std::move(timeline);
      }
    });
    std::array<Timeline, 3>& whole = report.timelines.emplace();
    for (size_t stage = 0; stage < StageCount(program); ++stage) {
      const std::array<Timeline, 3>& slowest = slowest_by_stage[stage];
      report.stages.push_back({working[stage], slowest.front().cycles});
      for (size_t depth = 0; depth < whole.size(); ++depth) whole[depth].Append(slowest[depth]);
    }
  } catch (const Error&) {
    if (machine.steps_left < 0 && patience < allowance) return {.simulated = false};
  }
  report.stores = global.StoresByCore();
  report.findings = std::move(machine.findings);
  if (report.timelines) {
    WarnOfIdleCores(program, report);
    WarnOfNoOverlap(report, report.timelines->front());
  }
  return report;
}

void Perform(const Program& program) {
  Machine machine{program.call, program.profile, program.launch, true, StepAllowance(program.call)};
  GlobalMemory global(program.call, program.tensors, program.profile.block_bytes, machine.findings);
  // A run can fail where its rehearsal did not: a kernel may branch on its data, and the model's
  // records may run out of memory.
  std::vector<std::pair<GlobalRange, std::vector<std::byte>>> saved;
  for (const GlobalTensor& tensor : program.tensors) {
    if (!tensor.writes || tensor.size == 0) continue;
    auto& [range, bytes] =
        saved.emplace_back(GlobalRange{tensor.param, tensor.position, 0, tensor.size},
                           tensor.size * SizeOf(tensor.dtype));
    global.Read(range, bytes.data());
  }
  try {
    RunCores(program, machine, global, [](const Core&) {});
  } catch (...) {
    for (const auto& [range, bytes] : saved) global.Write(range, bytes.data());
    throw;
  }
}

}  // namespace opsnn::sim
