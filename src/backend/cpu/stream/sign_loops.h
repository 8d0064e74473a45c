// The loops of formulas that change the sign alone, over 16-bit floats. They need no conversion.
#pragma once

#include "backend/cpu/loops.h"

namespace opsnn::cpu {

// It gives null for any other formula or dtype.
OPSNN_PER_ISA(LoopFinder, kSignLoops, SignLoopsFor)

}  // namespace opsnn::cpu
