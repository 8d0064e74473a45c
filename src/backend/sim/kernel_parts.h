// Conveniences for kernels with many queues: counting their bytes in the planner by the code
// that makes them, and vector steps whose operands vary.
#pragma once

#include <utility>

#include "backend/sim/core.h"
#include "core/error.h"
#include "core/shape.h"

namespace opsnn::sim {

// Makes a kernel's queues on a core. Without a core it only counts.
class QueueMaker {
 public:
  explicit QueueMaker(const HardwareProfile& its_profile) : profile(its_profile) {}
  explicit QueueMaker(Core& its_core) : profile(its_core.machine().profile), core(&its_core) {}

  int64_t Make(std::string_view name, DType dtype, int64_t elements, int64_t depth,
               Space space = kUnified) {
    elements = std::clamp<int64_t>(elements, 1, int64_t{1} << 40);
    if (core != nullptr) return core->local().MakeQueue(name, dtype, elements, depth, space);
    const int64_t whole = RoundUp(elements, space == kUnified ? 1 : kMatrixBlock * kMatrixBlock);
    bytes_[space] += depth * RoundUp(whole * SizeOf(dtype), profile.block_bytes);
    return -1;
  }

  // Nothing outlasts a barrier.
  void NextStage() {
    for (int space = 0; space < kSpaces; ++space) {
      most_[space] = std::max(most_[space], std::exchange(bytes_[space], 0));
    }
  }

  bool fits() const {
    return Most(kUnified) <= profile.ub_bytes && Most(kOperands) <= profile.operand_bytes &&
           Most(kAccumulators) <= profile.accumulator_bytes;
  }
  [[noreturn]] void Decline() const {
    Fail(Fault::kUnsupported, "the smallest tile needs ", Most(kUnified), ", ", Most(kOperands),
         " and ", Most(kAccumulators),
         " bytes of the unified, operand and accumulator buffers, which have ", profile.ub_bytes,
         ", ", profile.operand_bytes, " and ", profile.accumulator_bytes);
  }

  const HardwareProfile& profile;
  Core* const core = nullptr;

 private:
  int64_t Most(Space space) const { return std::max(most_[space], bytes_[space]); }

  int64_t bytes_[kSpaces] = {}, most_[kSpaces] = {};
};

// The entries of the plan of a kernel that has no tiling key but 0.
inline std::vector<int64_t> ReadUnkeyedPlan(Core& core) {
  std::vector<int64_t> values = core.ReadEntries();
  if (const int64_t key = core.machine().launch.tiling_key; key != 0) {
    core.machine().findings.Stop(
        Problem::kPlanLayout, {.core = core.index(), .buffer = "plan"},
        Concat("tilingKey ", key, " selects no kernel: the only key is 0"));
  }
  return values;
}

// One Compute. The operands that it hands out have their addresses once Run has returned true.
class VectorStep {
 public:
  using Operand = Core::Operand;

  const Operand& Reads(const Buffer& buffer, int64_t count) { return Add(buffer, false, count); }
  const Operand& Writes(const Buffer& buffer, int64_t count) { return Add(buffer, true, count); }
  const Operand& Updates(const Buffer& buffer, int64_t count) {
    Reads(buffer, count);
    return Writes(buffer, count);
  }
  bool Run(Core& core, int64_t count, double flops_per_element) {
    return core.Compute({operands_, used_}, count, flops_per_element);
  }

 private:
  const Operand& Add(const Buffer& buffer, bool writes, int64_t count) {
    return operands_[used_++] = {buffer, writes, count};
  }

  Operand operands_[16];
  size_t used_ = 0;
};

template <class T>
T* ElementsIn(const Core::Operand& operand) {
  return reinterpret_cast<T*>(operand.data);
}

inline std::byte* ElementIn(const Core::Operand& operand, int64_t index) {
  return operand.data + index * SizeOf(operand.dtype);
}

}  // namespace opsnn::sim
