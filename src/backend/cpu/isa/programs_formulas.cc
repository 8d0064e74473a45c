// Finds the instructions that apply an elementwise formula.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <utility>

#include "backend/cpu/programs/loops.h"
#include "core/error.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/programs_formula.h"
#include "ops/elementwise/list.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

FormulaInstructions Find(uint64_t formula_key) {
  FormulaInstructions found{};
  FindInstructions(formula_key, ops::elementwise::Formulas(), found);
  return found;
}

}  // namespace

constinit const InstructionFinder kFormulaInstructions = &Find;

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
