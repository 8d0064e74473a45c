// What the copy units do: move a box between a tensor and a local buffer. The box is in bounds.
#pragma once

#include "backend/sim/global_tensor.h"
#include "tiling/copy_cost.h"

namespace opsnn::sim {

enum class Merge { kReplace, kAtomicAdd };

CopyCost CostOf(const GlobalTensor& tensor, const GlobalBox& box, const HardwareProfile& profile);

// Neither touches the padding in the local buffer.
void ReadBox(const GlobalTensor& tensor, const GlobalBox& box, std::byte* local);
void WriteBox(const GlobalTensor& tensor, const GlobalBox& box, const std::byte* local,
              Merge merge = Merge::kReplace);

GlobalBox AllOf(const GlobalTensor& tensor, int number);

}  // namespace opsnn::sim
