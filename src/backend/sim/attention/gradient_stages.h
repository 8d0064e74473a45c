// The tensors of attention's gradients, and the work that comes before and after their products.
#pragma once

#include "backend/sim/attention/operands.h"

namespace opsnn::sim::flash {

// What a first stage leaves in the workspace for each query. A row fills a block.
enum RowNumber { kShift, kMeanSlope, kWeightFactor, kSinkTerm, kRowNumbers = 8 };

// A result that cores add to atomically: itself, or a workspace if it has a narrower dtype.
struct SummedTensor {
  int sums, result;

  bool is_rounded() const { return sums != result; }
};

struct GradientOperands : AttentionOperands {
  GradientOperands(const AttentionGradientProblem& problem, bool may_add_atomically);

  bool adds_atomically;
  std::vector<SummedTensor> summed;
  int dy, row_numbers, dvalue;
  // Those that are summed name their sums.
  int dqueries[2] = {kNoTensor, kNoTensor}, dkeys[2] = {kNoTensor, kNoTensor};
  int dbias = kNoTensor, dsinks = kNoTensor;
};

// What one tile adds to the bias's gradient. It is summed along the axes that the bias lacks.
class BiasTerms {
 public:
  BiasTerms(const GradientOperands& x, const AttentionTile& tile);

  GlobalBox box() const { return x_.Box(x_.dbias, tile_.entry, heads_, rows_, columns_); }

  template <class T>
  void AddRow(int64_t row, const T* dscores, T* terms) const;

 private:
  const GradientOperands& x_;
  const AttentionTile& tile_;
  IndexRange heads_, rows_, columns_;
};

// Both store through a buffer of the queue. The first releases `sums`.
void StoreConverted(Core& core, const GlobalBox& to, const Buffer& sums, int64_t queue);
void StoreZerosFrom(Core& core, const GlobalBox& to, int64_t queue);

// Each is one core's part of a stage. The tiles hold all the queries.
void FindRowNumbers(QueueMaker& queues, const GradientOperands& x, const AttentionPlan& plan,
                    std::span<const AttentionTile> tiles);
void AddToSinks(QueueMaker& queues, const GradientOperands& x, const AttentionPlan& plan,
                std::span<const AttentionTile> tiles);
void ClearSums(QueueMaker& queues, const GradientOperands& x, const AttentionPlan& plan);
void RoundSums(QueueMaker& queues, const GradientOperands& x, const AttentionPlan& plan);

}  // namespace opsnn::sim::flash
