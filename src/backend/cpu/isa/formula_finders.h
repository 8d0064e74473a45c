// Defines what formulas.h declares, for formulas.cc.in to instantiate. Include inside the target
// region only.
#pragma once

#include "backend/cpu/isa/formulas.h"
#include "backend/cpu/isa/programs_formula.h"
#include "ops/derived.h"

namespace opsnn::cpu::OPSNN_ISA {

template <class Group>
Loop FindLoopIn(uint64_t formula_key, DType dtype) {
  return FinderOf(ops::Compiled<Group>())(formula_key, dtype);
}

template <class Group>
bool FindInstructionsIn(uint64_t formula_key, FormulaInstructions& found) {
  return FindInstructions(formula_key, ops::Compiled<Group>(), found);
}

}  // namespace opsnn::cpu::OPSNN_ISA
