// The streaming loops of the elementwise formulas.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <utility>

#include "backend/cpu/loops.h"
#include "core/error.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/stream_loop.h"
#include "ops/elementwise/list.h"

namespace opsnn::cpu::OPSNN_ISA {

constinit const LoopFinder kElementwiseLoops = FinderOf(ops::elementwise::Formulas());

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
