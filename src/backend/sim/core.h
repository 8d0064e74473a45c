// One simulated AI Core while a stage of a kernel runs on it. A faulty step throws before it is
// performed.
#pragma once

#include <span>

#include "backend/sim/unified_buffer.h"
#include "tiling/launch.h"

namespace opsnn::sim {

// What the cores of one run share.
struct Machine {
  const Call& call;
  const HardwareProfile& profile;
  const Launch& launch;
  bool with_data;  // Otherwise the steps are checked and logged, and nothing is moved or computed.
  int64_t steps_left;
  Findings findings;
  std::set<std::string> queue_names;
  std::vector<std::byte> local_memory;  // The cores take turns with it.
};

class Core {
 public:
  struct Operand {
    Buffer buffer;
    bool writes;
    std::optional<int64_t> count;  // If it differs from the step's, as in a reduction.
    // Set by Compute.
    DType dtype;
    std::byte* data;
  };

  Core(Machine& machine, GlobalMemory& global, int64_t index, int stage)
      : machine_(machine),
        global_(global),
        index_(index),
        stage_(stage),
        local_(index, machine.profile, machine.findings, machine.queue_names) {}

  int64_t index() const { return index_; }
  int stage() const { return stage_; }
  Machine& machine() { return machine_; }
  const StepLog& log() const { return log_; }

  // Each use counts as a step, so that a kernel that never ends is stopped.
  UnifiedBuffer& local();
  const std::vector<QueueShape>& queues() const { return local_.queues(); }

  void ReadPlan(const PlanLayout& layout, void* plan);

  // Fills the rest of the last block with `padding`.
  void CopyIn(const Buffer& to, const GlobalRange& from, double padding = 0);
  void CopyOut(const GlobalRange& to, const Buffer& from);

  // Admits and times vector work on `count` elements. Returns whether there is data, in which
  // case the caller does the arithmetic.
  bool Compute(std::span<Operand> operands, int64_t count, double flops_per_element);

 private:
  std::byte* Move(Unit unit, const Buffer& buffer, const GlobalRange& range);
  std::byte* Address(ByteRange range);
  void Log(Unit unit, int64_t cycles, std::span<const Operand> operands);

  Machine& machine_;
  GlobalMemory& global_;
  int64_t index_;
  int stage_;
  UnifiedBuffer local_;
  StepLog log_;
  // Stops a kernel that never ends before its log has filled the host's memory.
  int64_t most_logged_ = (1 << 21) + ElementCount(machine_.call) / 8;
};

}  // namespace opsnn::sim
