#include "backend/sim/simulate.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/shape.h"

namespace opsnn::sim {
namespace {

// Enough steps for any kernel that makes progress, even one element or one block at a time. A
// product of matrices with n elements has up to n^1.5 terms.
Machine MachineFor(const Program& program, bool with_data) {
  double elements = 0;
  for (const GlobalTensor& tensor : program.kernel.tensors) {
    elements += static_cast<double>(tensor.size());
  }
  const double work = std::min(elements + std::pow(elements, 1.5) / 4096, 0x1p50);
  const auto allowance = static_cast<int64_t>(work) + 4096;
  return {program.call, program.settings, program.profile,          program.launch,
          with_data,    allowance * 256,  (1 << 21) + allowance / 8};
}

size_t StageCount(const Program& program) {
  return std::max<size_t>(program.kernel.stages.size(), 1);
}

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
    if (stage > 0) global.PassBarrier();
    for (int64_t index = 0; index < cores; ++index) {
      Core core(machine, global, index, static_cast<int>(stage));
      try {
        program.kernel.run(core);
      } catch (const Error& error) {
        after_core(core);
        // With data and without a finding, a kernel refuses what the data hold.
        if (machine.with_data && machine.call.op->plugin == nullptr) throw;
        machine.findings.Stop(Problem::kKernelFailed, {.core = index}, error.what());
      }
      after_core(core);
    }
  }
  global.CheckCoverage();
}

int64_t TotalBytes(std::span<const QueueShape> queues) {
  int64_t bytes = 0;
  for (const QueueShape& queue : queues) bytes += queue.depth * queue.bytes;
  return bytes;
}

void WarnOfIdleCores(const Program& program, Report& report) {
  int64_t busiest = 0, most = 0, all = 0;
  for (const auto& [core, stores] : report.stores) {
    int64_t elements = 0;
    for (const auto& store : stores) elements += store.elements;
    if (elements > most) std::tie(busiest, most) = std::pair(core, elements);
    all += elements;
  }
  if (most == 0) return;
  // Sharing out the last few blocks is not possible, or not worth it.
  const int64_t even = CeilDiv(all, program.profile.cores);
  const int64_t block = report.arithmetic.matrix_flops > 0
                            ? kMatrixBlock * kMatrixBlock
                            : program.profile.block_bytes / SizeOf(program.kernel.tensors[0].dtype);
  if (most <= even + even / 4 + std::max(4 * block, program.kernel.grain)) return;
  report.findings.Warn(Problem::kIdleCores, [&] {
    const auto& stores = report.stores[busiest];
    const auto shown = std::ranges::find_if(program.kernel.tensors, [](const GlobalTensor& tensor) {
      return tensor.role == GlobalTensor::Role::kOutput ||
             tensor.role == GlobalTensor::Role::kInOut;
    });
    const int size = SizeOf(shown->dtype);
    const ByteRange bytes{stores.front().start * size, stores.back().end * size};
    return std::pair(Place{.core = busiest, .tile = stores.back().tile, .bytes = bytes},
                     Concat(report.stores.size(), " of ", program.profile.cores,
                            " cores have work; this one has ", most,
                            " elements, where an even share is ", even));
  });
}

void WarnOfNoOverlap(Report& report, const std::array<Timeline, 3>& timelines) {
  const Timeline& planned = timelines[0];
  const auto warn = [&](const QueueShape* single, const std::string& what) {
    report.findings.Warn(Problem::kNoOverlap, [&] {
      Place place{.core = planned.core, .tile = 1};
      if (single != nullptr) {
        place.buffer = single->name;
        place.bytes = {single->address, single->address + single->bytes};
      }
      return std::pair(place, what + (single != nullptr ? "; give the queues two buffers" : ""));
    });
  };
  const auto find_single = [&](Space space) -> const QueueShape* {
    const auto found = std::ranges::find_if(report.queues, [=](const QueueShape& queue) {
      return queue.space == space && queue.depth == 1 && queue.acquired > 1;
    });
    return found != report.queues.end() ? &*found : nullptr;
  };

  // The vector unit's work on finished sums overlaps something in any case.
  const QueueShape* const operand = find_single(kOperands);
  if (operand != nullptr && planned.cycles > timelines[2].cycles + timelines[2].cycles / 10) {
    return warn(operand, Concat("in ", operand->acquired,
                                " tiles, the matrix unit waits for each copy of this operand"));
  }
  const auto stores = report.stores.find(planned.core);
  if (planned.overlap > 0 || planned.computing == 0) return;
  if (stores == report.stores.end() || stores->second.size() < 2) return;
  warn(find_single(kUnified),
       Concat("in ", stores->second.size(), " tiles, nothing is ever computed during a copy"));
}

// The tensor, or else all the memory that it spans, if its elements overlap so that this is less.
GlobalTensor WithoutRepeats(GlobalTensor tensor) {
  int64_t lowest = 0, highest = 0;
  for (const GlobalAxis& axis : tensor.axes) {
    for (int k = 0; k < axis.rank(); ++k) {
      (axis[k].strides[0] < 0 ? lowest : highest) += (axis[k].size - 1) * axis[k].strides[0];
    }
  }
  if (highest - lowest + 1 >= tensor.size()) return tensor;
  tensor.data += lowest * SizeOf(tensor.dtype);
  tensor.axes = {PlainAxis(highest - lowest + 1, 1)};
  return tensor;
}

}  // namespace

double Report::LeastCycles(const HardwareProfile& profile) const {
  const double copies =
      std::max(needed.read, needed.written) / static_cast<double>(profile.copy_bytes_per_cycle);
  return std::max({copies, arithmetic.vector_cycles, arithmetic.matrix_cycles}) /
         static_cast<double>(profile.cores);
}

Report Rehearse(const Program& program, int64_t patience) {
  Machine machine = MachineFor(program, false);
  const bool is_impatient = patience < machine.steps_left;
  machine.steps_left = std::min(machine.steps_left, patience);
  GlobalMemory global(program.kernel.tensors, program.profile, machine.findings);
  Report report;
  std::vector<std::array<Timeline, 3>> slowest_by_stage(StageCount(program));
  std::vector<int64_t> working(StageCount(program));
  try {
    RunCores(program, machine, global, [&](const Core& core) {
      if (TotalBytes(core.queues()) > TotalBytes(report.queues)) report.queues = core.queues();
      if (machine.findings.error() != nullptr) return;
      if (!core.log().steps.empty()) ++working[core.stage()];
      std::array<Timeline, 3>& slowest = slowest_by_stage[core.stage()];
      for (int64_t depth = 0; depth < std::ssize(slowest); ++depth) {
        if (CyclesOf(core.log(), core.queues(), depth) <= slowest[depth].cycles) continue;
        slowest[depth] = Schedule(core.log(), core.queues(), depth);
        slowest[depth].core = core.index();
      }
    });
    std::array<Timeline, 3>& whole = report.timelines.emplace();
    for (size_t stage = 0; stage < StageCount(program); ++stage) {
      const std::array<Timeline, 3>& slowest = slowest_by_stage[stage];
      report.stages.push_back({working[stage], slowest.front().cycles});
      for (size_t depth = 0; depth < whole.size(); ++depth) whole[depth].Append(slowest[depth]);
    }
  } catch (const Error&) {
    if (machine.steps_left < 0 && is_impatient) return {.simulated = false};
  }
  report.stores = global.TakeShares();
  report.findings = std::move(machine.findings);
  report.moved = global.moved();
  report.needed = global.Needed();
  report.arithmetic = machine.arithmetic;
  if (report.timelines) {
    WarnOfIdleCores(program, report);
    WarnOfNoOverlap(report, *report.timelines);
  }
  return report;
}

void Perform(const Program& program) {
  Machine machine = MachineFor(program, true);
  GlobalMemory global(program.kernel.tensors, program.profile, machine.findings);
  // A run can fail where its rehearsal did not: a kernel may branch on its data, and the model's
  // records may run out of memory.
  std::vector<std::pair<GlobalTensor, std::vector<std::byte>>> saved;
  for (const GlobalTensor& tensor : program.kernel.tensors) {
    using enum GlobalTensor::Role;
    if (tensor.role == kInput || tensor.role == kWorkspace || tensor.size() == 0) continue;
    auto& [whole, bytes] = saved.emplace_back(WithoutRepeats(tensor), 0);
    bytes.resize(whole.size() * SizeOf(whole.dtype));
    ReadBox(whole, AllOf(whole, 0), bytes.data());
  }
  try {
    RunCores(program, machine, global, [](const Core&) {});
  } catch (...) {
    for (const auto& [tensor, bytes] : saved) WriteBox(tensor, AllOf(tensor, 0), bytes.data());
    throw;
  }
}

}  // namespace opsnn::sim
