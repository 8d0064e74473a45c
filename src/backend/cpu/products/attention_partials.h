// Where a query's keys are cut into parts, each part's softmax is kept until all can be merged.
#pragma once

#include <cmath>

#include "backend/cpu/products/attention_operands.h"

namespace opsnn::cpu {

// A row holds its sums, its highest score and its total.
template <class T>
class PartialSoftmaxes {
 public:
  PartialSoftmaxes(int64_t parts, int64_t rows, int64_t features, Room& room)
      : features_(features),
        part_size_(RoundUp(rows * (features + 2), ScratchRows<T>::kLine)),
        data_(room.Take<T>(parts * part_size_)) {}

  void Keep(int64_t part, const RunningSoftmax<T>& softmax, int64_t rows) const {
    for (int64_t i = 0; i < rows; ++i) {
      T* const rest = std::copy_n(softmax.sums + i * softmax.pitch, features_, Row(part, i));
      rest[0] = softmax.highest[i];
      rest[1] = softmax.total[i];
    }
  }

  // Into a softmax that has seen no key. Other threads wrote the parts, which are read in order.
  void Merge(IndexRange parts, const RunningSoftmax<T>& softmax, int64_t rows) const {
    for (int64_t part = parts.first; part < parts.end; ++part) {
      for (int64_t at = 0; at < part_size_; at += ScratchRows<T>::kLine) {
        __builtin_prefetch(Row(part, 0) + at);
      }
      for (int64_t i = 0; i < rows; ++i) {
        softmax.highest[i] = std::max(softmax.highest[i], Row(part, i)[features_]);
      }
    }
    for (int64_t part = parts.first; part < parts.end; ++part) {
      for (int64_t i = 0; i < rows; ++i) {
        const T* const row = Row(part, i);
        const T highest = softmax.highest[i];
        const T factor = row[features_] == highest ? 1 : std::exp(row[features_] - highest);
        T* const sums = softmax.sums + i * softmax.pitch;
        for (int64_t j = 0; j < features_; ++j) sums[j] += factor * row[j];
        softmax.total[i] += factor * row[features_ + 1];
      }
    }
  }

 private:
  T* Row(int64_t part, int64_t i) const { return data_ + part * part_size_ + i * (features_ + 2); }

  int64_t features_, part_size_;
  T* data_;
};

}  // namespace opsnn::cpu
