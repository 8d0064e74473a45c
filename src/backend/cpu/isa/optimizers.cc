// Like every file here, built once per instruction set, with OPSNN_ISA as its namespace and without
// -march. Only what lies in the target region may use wide instructions, so headers that portable
// code shares must come before it, and headers that are templates over vectors inside it.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <utility>

#include "backend/cpu/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/stream_loop.h"
#include "ops/optim/list.h"

namespace opsnn::cpu::OPSNN_ISA {

constinit const LoopFinder kOptimizerLoops = FinderOf(ops::Optimizers());

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
