#include "backend/sim/contraction/pass.h"

#include <numeric>

namespace opsnn::sim {
namespace {

// What a planner should take for the stride of an axis that may join several.
int64_t TypicalStride(const GlobalAxis& axis) {
  if (axis.size() <= 1) return axis.size() == 1 ? 0 : 2;
  for (int k = 0; k < axis.rank(); ++k) {
    const int64_t stride = axis[k].strides[0];
    if (stride != 0) return k == 0 ? stride : std::max<int64_t>(std::abs(stride), 2);
  }
  return 0;
}

Contraction::Operand OperandOf(const GlobalTensor& tensor, std::span<const int> loops) {
  Contraction::Operand operand{.element_bytes = SizeOf(tensor.dtype),
                               .is_written = tensor.role != GlobalTensor::Role::kInput};
  for (size_t k = 0; k < tensor.axes.size(); ++k) {
    operand.axes.push_back({loops[k], tensor.axes[k].size(), TypicalStride(tensor.axes[k])});
  }
  return operand;
}

}  // namespace

void ContractionPass::SetLeft(GlobalTensors& tensors, GlobalTensor tensor,
                              std::initializer_list<int> loops) {
  problem.left = OperandOf(tensor, loops);
  left = AddTensor(tensors, std::move(tensor));
}

void ContractionPass::SetRight(GlobalTensors& tensors, GlobalTensor tensor,
                               std::initializer_list<int> loops) {
  problem.right = OperandOf(tensor, loops);
  right = AddTensor(tensors, std::move(tensor));
}

void ContractionPass::AddFinishing(GlobalTensors& tensors, GlobalTensor tensor) {
  std::array<int, kMostLoops> in_order;
  std::iota(in_order.begin(), in_order.end(), 0);
  problem.finishing.push_back(OperandOf(tensor, in_order));
  finishing.push_back(AddTensor(tensors, std::move(tensor)));
}

void ContractionPass::Complete(const GlobalTensors& tensors) {
  problem.sum_bytes = SizeOf(sums);
  problem.finishing_flops =
      1 + (finish.has_addend ? 2 : 0) + (finish.program != nullptr ? FlopsOf(*finish.program) : 0);
  // A narrower result would be rounded after each core's addition.
  problem.may_add_atomically = finish.program == nullptr && tensors[finishing.back()].dtype == sums;
}

}  // namespace opsnn::sim
