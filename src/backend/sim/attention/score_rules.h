// What takes weights out of attention on a core: the window, the mask and the bias, and dropout.
#pragma once

#include <cmath>

#include "backend/sim/attention/operands.h"

namespace opsnn::sim::flash {

class ScoreRules {
 public:
  ScoreRules(QueueMaker& queues, const AttentionOperands& x, const AttentionPlan& plan);

  // Vector operations for each score: those of the bias and the mask, and of one Drop.
  static double RuleFlops(const AttentionOperands& x);
  static double DropFlops(const AttentionOperands& x);

  // Copies in what the tile needs and the core does not hold yet, and adds that to the step.
  void Supply(const AttentionTile& tile, VectorStep& step);

  // These two are for a row of that tile, once the step runs.
  template <class T>
  cpu::ScoreRule<T> RuleOf(const cpu::AttentionLoopsIn<T>& loops, int64_t row) const;
  template <class T>
  void Drop(const cpu::AttentionLoopsIn<T>& loops, int64_t row, T* weights) const;

  // The columns of a bias by its last row that the tile's distances lead to.
  static IndexRange ColumnsByDistance(const AttentionInputs& in, const AttentionTile& tile);

 private:
  // Part of a tensor that stays in its buffer while tiles want no other.
  struct Held {
    int64_t queue = -1;
    std::optional<Buffer> buffer;
    std::array<int64_t, 3> origin;  // Its entry, head and query.
    IndexRange columns;
    int64_t count = 0;
    const Core::Operand* operand = nullptr;
  };

  int64_t LeastElements(int tensor) const;
  int64_t BlockElements(int tensor) const;
  void SupplyColumns(Held& held, int tensor, IndexRange heads, IndexRange rows, IndexRange wanted,
                     int64_t limit);
  void SupplyBits();
  int64_t FirstBitOf(int64_t head, int64_t query) const;
  int64_t FirstByteOf(int64_t head) const;
  bool Holds(const Held& held) const;
  void Renew(Held& held);

  Core* core_;
  const HardwareProfile& profile_;
  const AttentionOperands& x_;
  const AttentionInputs& in_;
  const AttentionPlan& plan_;
  Held bias_, mask_, random_;  // The last has the seed, or the mask's bits for whole rows.
  Held biases_;                // One row's, in the dtype of the sums.
  int64_t bytes_per_head_ = 0;
  AttentionTile tile_;
};

// What a bias by distance multiplies its number by.
inline double FactorOfDistance(const BiasRule& rule, int64_t distance) {
  const auto number = static_cast<double>(distance);
  return rule.kind == BiasRule::kSlope         ? number
         : rule.kind == BiasRule::kSlopeOfRoot ? std::sqrt(number)
                                               : 1;
}

// For the weights that dropout keeps.
inline double KeptFactor(const WeightDropout& dropout) {
  return dropout.chance < 1 ? 1 / (1 - dropout.chance) : 0;
}

// A stage that fills the workspace with the bits of DropoutGenMask. Those come in lines that ignore
// the rows, so a tile cannot draw its own without waste.
void DrawDropoutMask(QueueMaker& queues, const AttentionOperands& x, const AttentionPlan& plan);

}  // namespace opsnn::sim::flash
