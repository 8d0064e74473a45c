// Reads and checks the classes of a classification loss.
#pragma once

#include <cmath>

#include "backend/cpu/rows/series.h"
#include "engine/normalization.h"
#include "math/long_sum.h"

namespace opsnn::rows {

// A weight of 0 cancels an infinite loss. NaN stays.
inline double WeightedLoss(double weight, double loss) {
  const double product = weight * loss;
  if (!std::isnan(product)) [[likely]]
    return product;
  return weight == 0 && std::isinf(loss) ? 0 : product;
}

// A tensor of rank 2 or less, or none, in a form that stays in registers. A lone axis is that of
// the columns, and a lone element stands for all.
class Matrix {
 public:
  explicit Matrix(const TensorView* tensor) {
    if (tensor == nullptr || tensor->size == 0) return;
    const auto step = [&](int axis) {
      return axis >= 0 && tensor->dims[axis] > 1 ? tensor->strides[axis] * SizeOf(tensor->dtype)
                                                 : 0;
    };
    data_ = tensor->data();
    dtype_ = tensor->dtype;
    row_bytes_ = step(tensor->rank - 2);
    column_bytes_ = step(tensor->rank - 1);
  }

  // Other elements of the same tensor, from `offset` on.
  Matrix Restrided(int64_t offset, int64_t row_stride, int64_t column_stride) const {
    Matrix other = *this;
    if (is_absent()) return other;
    other.data_ += offset * SizeOf(dtype_);
    other.row_bytes_ = row_stride * SizeOf(dtype_);
    other.column_bytes_ = column_stride * SizeOf(dtype_);
    return other;
  }

  bool is_absent() const { return data_ == nullptr; }
  DType dtype() const { return dtype_; }
  std::byte* At(int64_t row, int64_t column) const {
    return data_ + row * row_bytes_ + column * column_bytes_;
  }
  double Read(int64_t row, int64_t column) const { return LoadNumber(dtype_, At(row, column)); }
  void Write(int64_t row, int64_t column, double value) const {
    StoreNumber(dtype_, At(row, column), value);
  }

 private:
  std::byte* data_ = nullptr;
  int64_t row_bytes_ = 0, column_bytes_ = 0;
  DType dtype_ = kFloat32;
};

class LabelReader {
 public:
  explicit LabelReader(const Labels& labels)
      : labels_(labels), targets_(labels.target), weights_(labels.weight) {}

  // One line of a target with several axes.
  LabelReader Along(int64_t offset, int64_t stride) const {
    LabelReader line = *this;
    line.targets_ = targets_.Restrided(offset, 0, stride);
    return line;
  }

  int64_t rows() const { return labels_.target->size; }
  int64_t operator[](int64_t row) const {
    const std::byte* label = targets_.At(0, row);
    return targets_.dtype() == kInt64 ? LoadUnaligned<int64_t>(label)
                                      : LoadUnaligned<int32_t>(label);
  }
  bool Ignores(int64_t label) const { return label == labels_.ignore_index; }
  bool IsClass(int64_t label) const {
    return static_cast<uint64_t>(label) < static_cast<uint64_t>(labels_.classes);
  }
  bool has_weights() const { return !weights_.is_absent(); }
  // The row counts only where the weights are a column, with that of each row's label.
  double WeightOf(int64_t label, int64_t row = 0) const {
    return has_weights() ? weights_.Read(row, label) : 1;
  }

  bool is_reduced() const { return labels_.reduction != Labels::Reduction::kNone; }
  double DivisorOf(double total_weight) const {
    return labels_.reduction == Labels::Reduction::kMean ? total_weight : 1;
  }

  // Refuses a label that is neither a class nor ignored, and counts those that are not ignored.
  int64_t Check() const;
  // Likewise, but sums their weights.
  double CheckAndWeigh() const;

 private:
  template <class Visit>
  void ForEachLabel(Visit visit) const;

  Labels labels_;
  Matrix targets_, weights_;
};

}  // namespace opsnn::rows
