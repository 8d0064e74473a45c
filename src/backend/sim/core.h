// One simulated AI Core while a stage of a kernel runs on it. A faulty step throws before it is
// performed.
#pragma once

#include <span>

#include "backend/sim/matrix_unit.h"
#include "tiling/launch.h"

namespace opsnn::sim {

// What the units were asked to compute, over all cores, without any padding.
struct Arithmetic {
  double vector_cycles = 0;
  double matrix_cycles = 0;
  double vector_flops = 0;
  double matrix_flops = 0;
};

// What the cores of one run share.
struct Machine {
  const Call& call;
  const Settings& settings;
  const HardwareProfile& profile;
  const Launch& launch;
  bool with_data;  // Otherwise the steps are checked and logged, and nothing is moved or computed.
  int64_t steps_left;
  int64_t most_logged;  // Stops a kernel that never ends before its log fills the host's memory.
  Findings findings;
  Arithmetic arithmetic;
  std::set<std::string> queue_names;
  std::vector<std::byte> local_memory[kSpaces];  // The cores take turns with it.
  std::vector<std::byte> host_scratch;
};

class Core {
 public:
  struct Operand {
    Buffer buffer;
    bool writes;
    std::optional<int64_t> count;  // If it differs from the step's, as in a reduction.
    // Set by Compute. The address holds until the next queue is made.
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
  const GlobalTensor& tensor(int number) const { return global_.tensors()[number]; }
  const StepLog& log() const { return log_; }

  // Each use counts as a step, so that a kernel that never ends is stopped.
  LocalMemory& local();
  const std::vector<QueueShape>& queues() const { return local_.queues(); }

  void ReadPlan(const PlanLayout& layout, void* plan);
  // The values of a plan that was made from PlanEntries, in their order.
  std::vector<int64_t> ReadEntries();

  // Fills the box's padding, and the rest of the last block, with `padding`.
  void CopyIn(const Buffer& to, const GlobalBox& from, double padding = 0);
  void CopyOut(const GlobalBox& to, const Buffer& from, Merge merge = Merge::kReplace);

  // Admits and times vector work on `count` elements. Returns whether there is data, in which
  // case the caller does the arithmetic.
  bool Compute(std::span<Operand> operands, int64_t count, double flops_per_element);

  // From the operand buffer into the accumulators. The vector unit can do the same, far more
  // slowly but in any buffer and without padding to blocks.
  void Multiply(const MatrixStep& step, Unit unit = kMatrix);

  // Hands a buffer to the next unit, which waits for it.
  Buffer Passed(const Buffer& buffer);
  void Release(const Buffer& buffer) { local().Release(buffer.queue, buffer); }

  // Into the queue's next buffer, which is passed on.
  Buffer Load(int64_t queue, const GlobalBox& from, double padding = 0);
  // From a buffer that is passed on first, and released afterwards.
  void Store(const GlobalBox& to, const Buffer& from, Merge merge = Merge::kReplace);

 private:
  std::byte* Move(GlobalMemory::Access access, const Buffer& buffer, const GlobalBox& box);
  LocalElements Touch(const MatrixOperand& operand, Unit unit);
  std::byte* Address(const Buffer& buffer, ByteRange range);
  int64_t VectorCycles(double count, double flops_per_element);
  void Log(Unit unit, int64_t cycles, std::span<const Operand> operands);

  Machine& machine_;
  GlobalMemory& global_;
  int64_t index_;
  int stage_;
  LocalMemory local_;
  StepLog log_;
};

}  // namespace opsnn::sim
