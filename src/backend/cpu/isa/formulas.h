// The compiled code of one header's list of formulas, which formulas.cc.in defines. Include inside
// the target region only.
#pragma once

namespace opsnn::cpu::OPSNN_ISA {

template <class Group>
Loop FindLoopIn(uint64_t formula_key, DType dtype);

template <class Group>
bool FindInstructionsIn(uint64_t formula_key, FormulaInstructions& found);

}  // namespace opsnn::cpu::OPSNN_ISA
