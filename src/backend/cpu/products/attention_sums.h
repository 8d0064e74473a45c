// The running softmax of a block of queries in a thread's scratch memory, and its way to the
// outputs.
#pragma once

#include <cmath>

#include "backend/cpu/products/attention_operands.h"

namespace opsnn::cpu {

template <class T>
class BlockSums {
 public:
  BlockSums(Isa isa, int64_t rows, int64_t features, Room& room)
      : values(AttentionLoopsOf<T>(isa), rows, features, room),
        isa_(isa),
        rows_(rows),
        highest_(room.Take<T>(rows)),
        total_(room.Take<T>(rows)),
        factors_(room.Take<T>(rows)),
        log_sums_(room.Take<T>(rows)) {}

  // Leaves `values` as they are.
  void Begin() const {
    std::fill_n(highest_, rows_, -INFINITY);
    std::fill_n(total_, RoundUp(rows_, values.loops.lanes), 0);
  }

  RunningSoftmax<T> From(int64_t row) const {
    return {highest_ + row, total_ + row, values.At(row), values.pitch, values.columns};
  }

  void Finish(const AttentionProblem& problem, const QueryBlock& block, T factor) const {
    values.loops.conclude(From(0), block.rows(), factor, factors_, log_sums_);
    values.Store(problem.out, block, factors_, 1);
    const SoftmaxStatistics& statistics = problem.statistics;
    for (int64_t j = 0; j < statistics.columns; ++j) {
      if (statistics.log_sum) StoreColumn(isa_, log_sums_, *statistics.log_sum, block, j);
      if (statistics.highest) StoreColumn(isa_, highest_, *statistics.highest, block, j);
      if (statistics.total) StoreColumn(isa_, total_, *statistics.total, block, j);
    }
  }

  const ScratchRows<T> values;

 private:
  const Isa isa_;
  const int64_t rows_;
  T *const highest_, *const total_, *const factors_, *const log_sums_;
};

}  // namespace opsnn::cpu
