// The checks and the shape inference of operators, driven by their definitions. None of this
// reads tensor data or knows about hardware.
#pragma once

#include "core/error.h"
#include "engine/operator.h"

namespace opsnn {

// Refuses a call whose lengths, dtypes, shapes or attributes break the definition. With kInfer, it
// first gives each output the shape and dtype that the inputs imply, dense and without data.
// Inputs that broadcast come out expanded.
void CheckArguments(Call& call, Outputs outputs = Outputs::kCheck);

// Refuses a number outside the parameter's range.
inline void CheckNumber(const Param& param, size_t position, double number) {
  if (param.range.contains(number)) return;
  Refuse(ArgumentName{param, position}, ": expected ", param.range.text, ", given ", number);
}

}  // namespace opsnn
