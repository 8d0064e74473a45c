// What some calls of attention need before their tiles: results for the rows that no sequence has,
// and the bits of dropout.
#pragma once

#include "backend/cpu/products/attention_task.h"

namespace opsnn::cpu {

bool NeedsPrelude(const AttentionInputs& in);

void FillIdleRows(const AttentionProblem& problem, Isa isa);
void FillIdleRows(const AttentionGradientProblem& problem, Isa isa);

// The mask of DropoutGenMask, in scratch memory. Its bits come in lines that ignore the rows, so a
// tile cannot draw its own without waste.
class DrawnDropMask {
 public:
  DrawnDropMask(const AttentionInputs& in, Room& room);

  // Draws the mask, if one is called for, and makes it `kept`.
  void Supply(WeightDropout& dropout, Isa isa, int threads) const;

 private:
  TensorView bytes_ = {};
};

}  // namespace opsnn::cpu
