// What one core does for an operator that gathers statistics over rows, and then uses them.
#pragma once

#include "backend/sim/core.h"
#include "backend/sim/row_formula.h"

namespace opsnn::sim {

// The views are those of a call, and any but x may be null.
struct RowProblem {
  enum Role {
    kX,
    kOut,     // Of the shape of x.
    kWeight,  // These two have the shape of a row.
    kBias,
    kResult,  // These two have a number for each row.
    kSecondResult,
    kRoles
  };

  std::array<const TensorView*, kRoles> views;
  uint32_t axes;  // A bit for each axis of x that lies within a row.
  DType dtype;    // What x is taken as.
  std::unique_ptr<RowFormula> formula;
  int64_t rows = 1;
  int64_t length = 1;
};

// Runs the core's present stage.
void RunRows(Core& core, const RowProblem& problem, const RowPlan& plan, const cpu::Loops& loops);

}  // namespace opsnn::sim
