// Finds the streaming loop of an elementwise formula, which formulas.cc.in compiles.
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
namespace {

template <class... Groups>
Loop FindInGroups(uint64_t formula_key, DType dtype) {
  Loop loop = nullptr;
  static_cast<void>((((loop = FindLoopIn<Groups>(formula_key, dtype)) != nullptr) || ...));
  return loop;
}

template <class... Groups>
constexpr LoopFinder FinderOfGroups(OperatorList<Groups...>) {
  return &FindInGroups<Groups...>;
}

}  // namespace

constinit const LoopFinder kElementwiseLoops = FinderOfGroups(ops::elementwise::Groups());

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
