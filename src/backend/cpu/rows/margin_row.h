// MultilabelMarginLoss and its gradient, a row at a time in double.
#pragma once

#include <cmath>

#include "backend/cpu/movement/row_major.h"
#include "engine/margin_loss.h"

namespace opsnn::rows {

class MarginRow {
 public:
  static constexpr int kLines = 4;

  // The scratch memory has kLines lines, `pitch` apart, of a number for each class.
  MarginRow(const MarginLossProblem& p, const Settings& settings, int64_t classes, double* scratch,
            int64_t pitch)
      : p_(p),
        mover_(settings),
        classes_(classes),
        x_(scratch),
        marks_(x_ + pitch),
        sums_(marks_ + pitch),
        labels_(reinterpret_cast<int64_t*>(sums_ + pitch)) {}

  bool HasValidLabels(int64_t row) const {
    Load(*p_.target, row, labels_, kInt64);
    int64_t flaws = 0;  // Negative if one is below -1 or above the last class.
    for (int64_t c = 0; c < classes_; ++c) {
      const uint64_t label = labels_[c];
      flaws |= static_cast<int64_t>((label + 1) | (classes_ - 1 - label));
    }
    return flaws >= 0;
  }

  double Loss(int64_t row) const {
    const std::span<const int64_t> labels = Begin(row);
    std::fill_n(marks_, classes_, 0);
    for (const int64_t label : labels) {
      marks_[label] = 1;
      const double margin = 1 - x_[label];
      for (int64_t c = 0; c < classes_; ++c) sums_[c] += std::max(0.0, margin + x_[c]);
    }
    for (const int64_t label : labels) sums_[label] = 0;
    Store(marks_, *p_.is_target, row);
    for (int64_t left = classes_; left > 1; left -= left / 2) {
      for (int64_t c = 0; c < left / 2; ++c) sums_[c] += sums_[c + left - left / 2];
    }
    return sums_[0] / static_cast<double>(classes_);
  }

  void Gradient(int64_t row, double factor) const {
    const std::span<const int64_t> labels = Begin(row);
    Load(*p_.is_target, row, marks_, kFloat64);
    double* const others = marks_;
    for (int64_t c = 0; c < classes_; ++c) others[c] = marks_[c] == 0 ? x_[c] : -HUGE_VAL;
    for (const int64_t label : labels) {
      const double margin = 1 - x_[label];
      double within = 0;
#pragma omp simd reduction(+ : within)
      for (int64_t c = 0; c < classes_; ++c) {
        const double hit = margin + others[c] > 0 ? 1 : 0;
        sums_[c] += hit;
        within += hit;
      }
      sums_[label] -= within;
    }
    for (int64_t c = 0; c < classes_; ++c) sums_[c] *= factor;
    Store(sums_, *p_.out, row);
  }

 private:
  void Load(const TensorView& from, int64_t row, void* to, DType dtype) const {
    cpu::RowMajor(from).Read(mover_, row * classes_, classes_,
                             {static_cast<std::byte*>(to), dtype});
  }
  void Store(const double* from, const TensorView& to, int64_t row) const {
    cpu::RowMajor(to).Write(mover_, row * classes_, classes_,
                            {reinterpret_cast<const std::byte*>(from), kFloat64});
  }

  // Returns the labels, which end at the first -1.
  std::span<const int64_t> Begin(int64_t row) const {
    Load(*p_.x, row, x_, kFloat64);
    Load(*p_.target, row, labels_, kInt64);
    std::fill_n(sums_, classes_, 0);
    return {labels_, std::find(labels_, labels_ + classes_, -1)};
  }

  const MarginLossProblem& p_;
  const cpu::Mover mover_;
  const int64_t classes_;
  double *const x_, *const marks_, *const sums_;
  int64_t* const labels_;
};

}  // namespace opsnn::rows
