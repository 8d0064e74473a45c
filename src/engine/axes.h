// Axes that several operands are walked along together.
#pragma once

#include <array>
#include <cstdlib>

#include "core/tensor.h"

namespace opsnn {

// The fastest axis comes first. Elements are numbered along that walk.
template <size_t kOperands>
class Axes {
 public:
  using Offsets = std::array<int64_t, kOperands>;  // In elements, by operand.
  struct Axis {
    int64_t size;
    Offsets strides;
  };

  // Adds an axis that is slower than those before it. One of size 1 is dropped.
  void Add(int64_t size, const Offsets& strides) {
    if (size != 1) axes_[rank_++] = {size, strides};
  }

  // Puts the axes in the order of one operand's memory.
  void SortBy(size_t operand) {
    for (int k = 1; k < rank_; ++k) {
      const auto step = [&](int axis) { return std::abs(axes_[axis].strides[operand]); };
      for (int at = k; at > 0 && step(at) < step(at - 1); --at) std::swap(axes_[at], axes_[at - 1]);
    }
  }

  // Joins neighbours where every operand allows it, and leaves at least one axis.
  void Merge() {
    int last = 0;
    for (int k = 1; k < rank_; ++k) {
      bool continues = true;
      for (size_t i = 0; i < kOperands; ++i) {
        continues &= axes_[k].strides[i] == axes_[last].strides[i] * axes_[last].size;
      }
      if (continues) {
        axes_[last].size *= axes_[k].size;
      } else {
        axes_[++last] = axes_[k];
      }
    }
    if (rank_ == 0) {
      axes_[0].size = 1;
      axes_[0].strides.fill(1);
    }
    rank_ = last + 1;
  }

  int rank() const { return rank_; }
  const Axis& operator[](int axis) const { return axes_[axis]; }

  int64_t size() const {
    int64_t product = 1;
    for (int k = 0; k < rank_; ++k) product *= axes_[k].size;
    return product;
  }

  Offsets OffsetsOf(int64_t element) const {
    Offsets offsets{};
    for (int k = 0; k < rank_; ++k) {
      const bool last = k + 1 == rank_;
      Step(offsets, k, last ? element : element % axes_[k].size);
      if (!last) element /= axes_[k].size;
    }
    return offsets;
  }

  // Calls visit(offsets, elements done, length) for each stretch of [first, first + count) along
  // the fastest axis. Needs Merge first.
  template <class Visit>
  void ForEachRun(int64_t first, int64_t count, Visit visit) const {
    if (count == 0) return;
    int64_t index[kMostAxes] = {};
    Offsets offsets{};
    for (int k = 0; k < rank_ && first > 0; first /= axes_[k++].size) {
      Step(offsets, k, index[k] = first % axes_[k].size);
    }
    for (int64_t done = 0; done < count;) {
      const int64_t length = std::min(count - done, axes_[0].size - index[0]);
      visit(offsets, done, length);
      done += length;
      Step(offsets, 0, -index[0]);
      index[0] = 0;
      for (int k = 1; k < rank_; ++k) {
        Step(offsets, k, 1);
        if (++index[k] < axes_[k].size) break;
        Step(offsets, k, -index[k]);
        index[k] = 0;
      }
    }
  }

 private:
  static constexpr int kMostAxes = 2 * kMaxRank;  // A repeat splits each axis in two.

  void Step(Offsets& offsets, int axis, int64_t steps) const {
    for (size_t i = 0; i < kOperands; ++i) offsets[i] += steps * axes_[axis].strides[i];
  }

  int rank_ = 0;
  Axis axes_[kMostAxes];
};

// Every operand's offset after some steps along one axis.
template <size_t kOperands>
std::array<int64_t, kOperands> Advanced(std::array<int64_t, kOperands> offsets,
                                        const std::array<int64_t, kOperands>& strides,
                                        int64_t steps) {
  for (size_t i = 0; i < kOperands; ++i) offsets[i] += steps * strides[i];
  return offsets;
}

}  // namespace opsnn
