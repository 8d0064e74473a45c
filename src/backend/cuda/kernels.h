// The boundary between the code that plans launches and the code that nvcc compiles.
#pragma once

#include <vector>

#include "backend/cuda/kernel.h"

namespace opsnn::cuda {

struct CompiledFormula {
  uint64_t key;
  uint32_t variant;  // In the strided kernels.
  int coefficient_count;
  KernelEntry prepare;  // Null if no number is held in a tensor.
  KernelEntry dense;
  KernelEntry strided_float32, strided_float64, strided_int64;
};

std::vector<CompiledFormula> OptimizerFormulas();
std::vector<CompiledFormula> ElementwiseFormulas();

KernelEntry AdvanceKernel();
KernelEntry NormPartialsKernel();
KernelEntry NormTotalsKernel();

}  // namespace opsnn::cuda
