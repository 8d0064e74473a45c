// Finds the compiled code of an elementwise formula, among that of each header.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <utility>

#include "backend/cpu/programs/loops.h"
#include "core/error.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/formulas.h"
#include "ops/elementwise/list.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <class List>
struct Search;

template <class... Groups>
struct Search<OperatorList<Groups...>> {
  static Loop ForLoop(uint64_t formula_key, DType dtype) {
    Loop loop = nullptr;
    static_cast<void>((((loop = FindLoopIn<Groups>(formula_key, dtype)) != nullptr) || ...));
    return loop;
  }

  static FormulaInstructions ForInstructions(uint64_t formula_key) {
    FormulaInstructions found{};
    static_cast<void>((FindInstructionsIn<Groups>(formula_key, found) || ...));
    return found;
  }
};

}  // namespace

constinit const LoopFinder kElementwiseLoops = &Search<ops::elementwise::Groups>::ForLoop;
constinit const InstructionFinder kFormulaInstructions =
    &Search<ops::elementwise::Groups>::ForInstructions;

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
