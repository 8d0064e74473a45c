// The running softmax of a tile of queries on a core, and its way to the outputs.
#pragma once

#include "backend/sim/attention/operands.h"

namespace opsnn::sim::flash {

// A buffer of four arrays, with a number for each row.
template <class T>
struct RowStatistics {
  RowStatistics(const Core::Operand& buffer, int64_t rows)
      : highest(ElementsIn<T>(buffer)),
        total(highest + PaddedRow(rows)),
        factors(total + PaddedRow(rows)),
        log_sums(factors + PaddedRow(rows)) {}

  T *highest, *total;
  T* factors;  // What the row's sums of values are still to be multiplied by.
  T* log_sums;
};

constexpr int64_t RowStatisticsRoom(int64_t rows) { return 4 * PaddedRow(rows); }

// A unit's statistics, and its sums of values in padded rows.
struct RunningRows {
  AttentionTile tile;
  Buffer statistics, sums;
};

class AttentionResults {
 public:
  AttentionResults(QueueMaker& queues, const AttentionOperands& x, const AttentionPlan& plan);

  // Adds any sinks, divides, stores, and releases the buffers.
  void Finish(const RunningRows& rows);

 private:
  static constexpr int kOutputs = 4;

  Core* core_;
  const AttentionOperands& x_;
  const int tensors_[kOutputs];
  int64_t queues_[kOutputs] = {}, sink_queue_ = -1;
  std::optional<Buffer> sinks_;
};

// Where units that share rows leave their parts, with the axes [tile, part, element].
struct PartialRows {
  int statistics = kNoTensor, sums = kNoTensor;

  static PartialRows AddTo(AttentionOperands& x, const AttentionPlan& plan, int64_t tiles);
  void Store(Core& core, const AttentionOperands& x, const RunningRows& rows) const;
  // A stage that weighs each part by its share of the whole softmax, and finishes the rows.
  void Merge(QueueMaker& queues, const AttentionOperands& x, const AttentionPlan& plan,
             std::span<const AttentionTile> tiles) const;
};

}  // namespace opsnn::sim::flash
