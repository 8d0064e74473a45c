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
    if (problem.in.sinks) AddSinks(*problem.in.sinks, block);
    values.loops.conclude(From(0), block.rows(), factor, factors_, log_sums_);
    values.Store(problem.out, block, factors_, 1);
    const SoftmaxStatistics& statistics = problem.statistics;
    for (int64_t j = 0; statistics.log_sum && j < statistics.columns; ++j) {
      StoreColumn(isa_, log_sums_, *statistics.log_sum, block, j);
    }
    const auto store = [&](const T* numbers, const Heads& to) {
      ForEachStatistic(statistics, to, block, [&](int64_t i, const Matrix& row) {
        FillRow(numbers[i], statistics.columns, row);
      });
    };
    if (statistics.highest) store(highest_, *statistics.highest);
    if (statistics.total) store(total_, *statistics.total);
  }

  const ScratchRows<T> values;

 private:
  void AddSinks(const Heads& sinks, const QueryBlock& block) const {
    for (int64_t h = 0; h < block.heads.size(); ++h) {
      const T sink = LoadNumber<T>(sinks.At(0, block.heads.first + h));
      for (int64_t i = h; sink != -INFINITY && i < block.rows(); i += block.heads.size()) {
        if (sink > highest_[i]) {
          const T fade = std::exp(highest_[i] - sink);
          T* const sums = values.At(i);
          for (int64_t j = 0; j < values.columns; ++j) sums[j] *= fade;
          total_[i] = total_[i] * fade + 1;
          highest_[i] = sink;
        } else {
          total_[i] += std::exp(sink - highest_[i]);
        }
      }
    }
  }

  const Isa isa_;
  const int64_t rows_;
  T *const highest_, *const total_, *const factors_, *const log_sums_;
};

}  // namespace opsnn::cpu
