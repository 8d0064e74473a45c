#include "backend/sim/core.h"

#include <cmath>

#include "backend/sim/device.h"
#include "core/error.h"
#include "math/element.h"
#include "tiling/core_plans.h"

namespace opsnn::sim {

UnifiedBuffer& Core::local() {
  if (--machine_.steps_left < 0 || std::ssize(log_.steps) > most_logged_) {
    machine_.findings.Stop(Problem::kKernelFailed, {.core = index_},
                           "the kernel takes far more steps than its data could need");
  }
  return local_;
}

void Core::ReadPlan(const PlanLayout& layout, void* plan) {
  const std::string difference = machine_.launch.Read(layout, plan);
  if (difference.empty()) return;
  const ByteRange magic{layout.bytes, layout.bytes + int64_t{sizeof(uint32_t)}};
  machine_.findings.Stop(Problem::kPlanLayout, {index_, 0, "plan", magic}, difference);
}

void Core::CopyIn(const Buffer& to, const GlobalRange& from, double padding) {
  std::byte* data = Move(kMoveIn, to, from);
  if (from.count == 0) return;
  const int64_t padded = from.count + local_.PaddingAfter(to, from.count);
  local_.Touch(to, padded, kMoveIn, true);
  if (!machine_.with_data) return;
  global_.Read(from, data);
  const DType dtype = local_.DTypeOf(to);
  for (int64_t i = from.count; i < padded; ++i)
    StoreElement(dtype, data + i * SizeOf(dtype), padding);
}

void Core::CopyOut(const GlobalRange& to, const Buffer& from) {
  const std::byte* data = Move(kMoveOut, from, to);
  if (machine_.with_data) global_.Write(to, data);
}

bool Core::Compute(std::span<Operand> operands, int64_t count, double flops_per_element) {
  // Reads first: a buffer that is both read and written must already hold something.
  for (const bool writes : {false, true}) {
    for (Operand& operand : operands) {
      if (operand.writes != writes) continue;
      operand.data =
          Address(local().Touch(operand.buffer, operand.count.value_or(count), kCompute, writes));
      operand.dtype = local_.DTypeOf(operand.buffer);
    }
  }
  const int64_t vectors =
      CeilDiv(count * SizeOf(kFloat32), machine_.profile.vector_bytes_per_cycle);
  Log(kCompute, std::llround(std::ceil(static_cast<double>(vectors) * flops_per_element)),
      operands);
  return machine_.with_data && count > 0;
}

std::byte* Core::Move(Unit unit, const Buffer& buffer, const GlobalRange& range) {
  const Mover mover = local().MoverOf(buffer);
  const DType dtype = global_.DTypeOf(range);
  if (local_.DTypeOf(buffer) != dtype) {
    machine_.findings.Stop(Problem::kQueueMisuse, mover.At({}),
                           Concat("a copy converts nothing: expected a buffer of ", dtype,
                                  ", given one of ", local_.DTypeOf(buffer)));
  }
  global_.Admit(range, unit == kMoveOut, mover);
  const ByteRange bytes = local_.Touch(buffer, range.count, unit, unit == kMoveIn);

  const HardwareProfile& profile = machine_.profile;
  const int64_t moved = RoundUp(bytes.end - bytes.begin, profile.block_bytes);
  const Operand operand{buffer, unit == kMoveIn};
  Log(unit, profile.copy_setup_cycles + CeilDiv(moved, profile.copy_bytes_per_cycle),
      {&operand, 1});
  return Address(bytes);
}

std::byte* Core::Address(ByteRange range) {
  if (!machine_.with_data) return nullptr;
  std::vector<std::byte>& memory = machine_.local_memory;
  if (std::ssize(memory) < local_.used_bytes()) memory.resize(local_.used_bytes(), kPoison);
  return memory.data() + range.begin;
}

void Core::Log(Unit unit, int64_t cycles, std::span<const Operand> operands) {
  if (machine_.with_data) return;
  for (const Operand& operand : operands) {
    log_.touches.push_back({operand.buffer.queue, operand.buffer.tile, operand.writes});
  }
  log_.steps.push_back({unit, cycles, log_.touches.size()});
}

}  // namespace opsnn::sim
