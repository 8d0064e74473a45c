// The loops of the row engine.
#include <hwy/highway.h>

#include <cmath>
#include <iterator>
#include <limits>
#include <utility>

#include "backend/cpu/rows/loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/row_loop.h"
#include "ops/normalization/passes.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

const rows::Loop* FindLoops(DType storage, bool across, int64_t length) {
  if (storage == kFloat32) return LoopsOf<kFloat32>(rows::Passes(), across, length);
  if (storage == kBfloat16) return LoopsOf<kBfloat16>(rows::Passes(), across, length);
  return LoopsOf<kFloat64>(rows::Passes(), across, length);
}

}  // namespace

constinit const rows::LoopFinder kRowLoops = &FindLoops;

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
