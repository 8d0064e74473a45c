// Brings tiles of keys or values into the operand buffer, wherever a cache keeps them.
#pragma once

#include "backend/sim/attention/operands.h"

namespace opsnn::sim::flash {

AttentionOperands OperandsOfCache(const CachedAttentionProblem& problem);

// The pages of the last two entries, since the values of one follow the first keys of the next.
class PageNumbers {
 public:
  PageNumbers(QueueMaker& queues, const AttentionOperands& x);

  void Load(const AttentionTile& tile);
  Span Of(int64_t entry, int64_t key) const {
    const std::vector<int64_t>& pages = pages_[entry == entry_ ? 0 : 1];
    return Span::Picked(pages.empty() ? nullptr : &pages[key / x_.page_rows], 1);
  }

 private:
  Core* core_;
  const AttentionOperands& x_;
  int64_t queue_ = -1;
  int64_t entry_ = -1;
  std::vector<int64_t> pages_[2];  // Empty in a run without data.
};

class KeyReader {
 public:
  KeyReader(QueueMaker& queues, const AttentionOperands& x, const KeyTensors& source,
            const AttentionPlan& plan);

  // Codes reach the matrix unit as the numbers that they stand for.
  static DType OperandDType(const AttentionOperands& x, const KeyTensors& source) {
    return source.scale != kNoTensor ? kFloat32 : x.DTypeOf(source.rows);
  }

  // A row for each key.
  Buffer Load(const AttentionTile& tile, const PageNumbers& pages) const;

 private:
  Buffer Gather(int64_t queue, int tensor, bool by_page, const AttentionTile& tile,
                const PageNumbers& pages) const;
  Buffer LoadFactors(int64_t queue, int tensor, const AttentionTile& tile,
                     const PageNumbers& pages) const;

  Core* core_;
  const AttentionOperands& x_;
  const KeyTensors& source_;
  int64_t rows_ = -1, codes_ = -1, scales_ = -1, offsets_ = -1;  // Queues.
};

}  // namespace opsnn::sim::flash
