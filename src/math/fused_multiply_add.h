// Whether MulAdd rounds once, which the formulas that recover a product's error depend on.
#pragma once

namespace opsnn {

// Not inline, since it differs between instruction sets.
#ifdef OPSNN_NO_FUSED_MULTIPLY_ADD
constexpr bool kMulAddIsFused = false;
#else
constexpr bool kMulAddIsFused = true;
#endif

}  // namespace opsnn
