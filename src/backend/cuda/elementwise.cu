#include "backend/cuda/compile_formulas.h"
#include "ops/elementwise/list.h"

namespace opsnn::cuda {

std::vector<CompiledFormula> ElementwiseFormulas() { return Compile(ops::elementwise::Formulas()); }

}  // namespace opsnn::cuda
