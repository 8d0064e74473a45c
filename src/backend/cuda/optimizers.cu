#include "backend/cuda/compile_formulas.h"
#include "ops/optim/list.h"

namespace opsnn::cuda {

std::vector<CompiledFormula> OptimizerFormulas() { return Compile(ops::Optimizers()); }

KernelEntry AdvanceKernel() { return EntryOf<AdvanceBody>(); }

}  // namespace opsnn::cuda
