#include "backend/sim/core.h"

#include <cmath>
#include <cstring>

#include "backend/sim/device.h"
#include "core/error.h"
#include "core/shape.h"
#include "engine/strided_copy.h"
#include "math/element.h"

namespace opsnn::sim {
namespace {

// Far beyond any buffer or time, yet safe to add to.
int64_t Bounded(double number) { return static_cast<int64_t>(std::clamp(number, -0x1p50, 0x1p50)); }

void Pad(DType dtype, std::byte* first, int64_t count, double padding) {
  if (count == 0) return;
  std::byte value[8] = {};
  StoreElement(dtype, value, padding);
  CopyElements(SizeOf(dtype), first, 1, value, 0, count);
}

}  // namespace

LocalMemory& Core::local() {
  if (--machine_.steps_left < 0 || std::ssize(log_.steps) > machine_.most_logged) {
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

std::vector<int64_t> Core::ReadEntries() {
  std::vector<int64_t> values(machine_.launch.layout().fields.size());
  ReadPlan(machine_.launch.layout(), values.data());
  return values;
}

void Core::CopyIn(const Buffer& to, const GlobalBox& from, double padding) {
  std::byte* data = Move(GlobalMemory::Access::kRead, to, from);
  const int64_t room = from.room();
  if (room == 0) return;
  const int64_t padded = room + local_.PaddingAfter(to, room);
  local_.Touch(to, padded, kMoveIn, true);
  if (!machine_.with_data) return;
  const DType dtype = local_.DTypeOf(to);
  const int64_t unpadded = from.count() == room ? room : 0;
  Pad(dtype, data + unpadded * SizeOf(dtype), padded - unpadded, padding);
  ReadBox(global_.TensorOf(from), from, data);
}

void Core::CopyOut(const GlobalBox& to, const Buffer& from, Merge merge) {
  using enum GlobalMemory::Access;
  const std::byte* data = Move(merge == Merge::kAtomicAdd ? kAdd : kWrite, from, to);
  if (machine_.with_data) WriteBox(global_.TensorOf(to), to, data, merge);
}

bool Core::Compute(std::span<Operand> operands, int64_t count, double flops_per_element) {
  // Reads first: a buffer that is both read and written must already hold something.
  for (const bool writes : {false, true}) {
    for (Operand& operand : operands) {
      if (operand.writes != writes) continue;
      const ByteRange bytes =
          local().Touch(operand.buffer, operand.count.value_or(count), kCompute, writes);
      operand.data = Address(operand.buffer, bytes);
      operand.dtype = local_.DTypeOf(operand.buffer);
    }
  }
  Log(kCompute, VectorCycles(static_cast<double>(count), flops_per_element), operands);
  return machine_.with_data && count > 0;
}

void Core::Multiply(const MatrixStep& step, Unit unit) {
  const LocalElements left = Touch(step.left, unit), right = Touch(step.right, unit);
  const auto count = static_cast<double>(step.count());
  const auto m = static_cast<double>(step.rows()), n = static_cast<double>(step.columns());
  const int64_t elements = Bounded(count * m * static_cast<double>(step.row_pitch()));
  if (step.accumulates) local_.Touch(step.sums, elements, unit, false);
  const ByteRange bytes = local_.Touch(step.sums, elements, unit, true);
  const LocalElements sums{Address(step.sums, bytes), local_.DTypeOf(step.sums)};
  if (SizeOf(sums.dtype) < 4 || step.right.rows.size() != step.depth()) {
    machine_.findings.Stop(
        Problem::kQueueMisuse, local_.MoverOf(step.sums).At(bytes),
        Concat("Multiply needs sums of at least 32 bits and operands of one depth, given ",
               sums.dtype, " and depths ", step.depth(), " and ", step.right.rows.size()));
  }

  const auto k = static_cast<double>(step.depth());
  int64_t cycles = 0;
  if (unit == kMatrix) {
    const HardwareProfile& profile = machine_.profile;
    const double per_block = profile.BlockCycles(std::max(SizeOf(left.dtype), SizeOf(right.dtype)));
    const auto blocks = [](double size) { return std::ceil(size / kMatrixBlock); };
    cycles = profile.matrix_setup_cycles +
             Bounded(std::ceil(count * blocks(m) * blocks(n) * blocks(k) * per_block));
    machine_.arithmetic.matrix_cycles += count * m * n * k / std::pow(kMatrixBlock, 3) * per_block;
    machine_.arithmetic.matrix_flops += 2 * count * m * n * k;
  } else {
    cycles = VectorCycles(count * m * n, 2 * k);
  }
  const Operand operands[] = {{step.sums, true}, {step.left.buffer}, {step.right.buffer}};
  Log(unit, cycles, operands);
  if (machine_.with_data) {
    MultiplyOnHost(step, left, right, sums, machine_.settings, machine_.host_scratch);
  }
}

Buffer Core::Passed(const Buffer& buffer) {
  local().Push(buffer.queue, buffer);
  return local_.Pop(buffer.queue);
}

Buffer Core::Load(int64_t queue, const GlobalBox& from, double padding) {
  const Buffer buffer = local().Acquire(queue);
  CopyIn(buffer, from, padding);
  return Passed(buffer);
}

void Core::Store(const GlobalBox& to, const Buffer& from, Merge merge) {
  CopyOut(to, Passed(from), merge);
  Release(from);
}

std::byte* Core::Move(GlobalMemory::Access access, const Buffer& buffer, const GlobalBox& box) {
  const Mover mover = local().MoverOf(buffer);
  const DType dtype = global_.TensorOf(box).dtype;
  if (local_.DTypeOf(buffer) != dtype) {
    machine_.findings.Stop(Problem::kQueueMisuse, mover.At({}),
                           Concat("a copy converts nothing: expected a buffer of ", dtype,
                                  ", given one of ", local_.DTypeOf(buffer)));
  }
  // A box that overruns its buffer may have too many runs to record.
  const Unit unit = access == GlobalMemory::Access::kRead ? kMoveIn : kMoveOut;
  global_.CheckBounds(box, access, mover);
  const ByteRange bytes = local_.Touch(buffer, box.room(), unit, unit == kMoveIn);
  const int64_t recorded = global_.runs_recorded();
  const CopyCost cost = global_.Admit(box, access, mover);
  machine_.steps_left -= global_.runs_recorded() - recorded;

  const Operand operand{buffer, unit == kMoveIn};
  Log(unit, Bounded(cost.Cycles(machine_.profile)), {&operand, 1});
  return Address(buffer, bytes);
}

// All that lies between the operand's extremes counts as read.
LocalElements Core::Touch(const MatrixOperand& operand, Unit unit) {
  double lowest = 0, highest = 0;
  bool is_empty = false;
  for (const Axes<1>* axes : {&operand.batch, &operand.rows, &operand.columns}) {
    for (int k = 0; k < axes->rank(); ++k) {
      const auto& [size, strides] = (*axes)[k];
      is_empty |= size == 0;
      (strides[0] < 0 ? lowest : highest) +=
          (static_cast<double>(size) - 1) * static_cast<double>(strides[0]);
    }
  }
  const int64_t behind = is_empty ? 0 : Bounded(-lowest);
  const Buffer from = operand.buffer.From(-behind);
  const ByteRange bytes =
      local().Touch(from, is_empty ? 0 : Bounded(highest - lowest + 1), unit, false);
  if (unit == kMatrix && queues()[from.queue].space != kOperands) {
    machine_.findings.Stop(Problem::kQueueMisuse, local_.MoverOf(from).At(bytes),
                           "Multiply takes its operands from the operand buffer alone");
  }
  const DType dtype = local_.DTypeOf(from);
  return {Address(from, {bytes.begin + behind * SizeOf(dtype), bytes.end}), dtype};
}

std::byte* Core::Address(const Buffer& buffer, ByteRange range) {
  if (!machine_.with_data) return nullptr;
  const Space space = queues()[buffer.queue].space;
  std::vector<std::byte>& memory = machine_.local_memory[space];
  if (std::ssize(memory) < local_.used_bytes(space))
    memory.resize(local_.used_bytes(space), kPoison);
  return memory.data() + range.begin;
}

int64_t Core::VectorCycles(double count, double flops_per_element) {
  const double vectors = count / machine_.profile.Lanes();
  machine_.arithmetic.vector_cycles += vectors * flops_per_element;
  machine_.arithmetic.vector_flops += count * flops_per_element;
  return Bounded(std::ceil(std::ceil(vectors) * flops_per_element));
}

void Core::Log(Unit unit, int64_t cycles, std::span<const Operand> operands) {
  if (machine_.with_data) return;
  for (const Operand& operand : operands) {
    log_.touches.push_back({operand.buffer.queue, operand.buffer.tile, operand.writes});
  }
  log_.steps.push_back({unit, cycles, log_.touches.size()});
}

}  // namespace opsnn::sim
