// A list of tensors as one sequence of chunks, none of which crosses a tensor's end. A sum over the
// list keeps a part for each chunk, and so has the same bits on any number of threads.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/shape.h"
#include "tiling/even_split.h"

namespace opsnn {

class ListChunks {
 public:
  static constexpr int64_t kElements = 4096;

  explicit ListChunks(std::span<const TensorView> tensors) : starts_(tensors.size() + 1) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      starts_[i + 1] = starts_[i] + CeilDiv(tensors[i].size, kElements);
      elements_ += tensors[i].size;
    }
  }

  int64_t count() const { return starts_.back(); }
  // The position after the last starts at the end.
  int64_t FirstOf(size_t position) const { return starts_[position]; }

  // Each thread gets at least `least` elements, on average.
  EvenSplit Split(int64_t least, int threads) const {
    return {count(), SplitEvenly(elements_, least, threads).parts};
  }

  // Calls visit(position, first chunk, end chunk) for each tensor that has chunks in the range.
  template <class Visit>
  void ForEachTensor(int64_t begin, int64_t end, const Visit& visit) const {
    size_t i = std::upper_bound(starts_.begin(), starts_.end(), begin) - starts_.begin() - 1;
    for (; i + 1 < starts_.size() && starts_[i] < end; ++i) {
      const int64_t first = std::max(begin, starts_[i]), last = std::min(end, starts_[i + 1]);
      if (first < last) visit(i, first, last);
    }
  }

 private:
  std::vector<int64_t> starts_;
  int64_t elements_ = 0;
};

}  // namespace opsnn
