// The tensors of a mixture of experts: rows of tokens, and the small tables that route them.
#pragma once

#include <string_view>

#include "core/tensor.h"
#include "engine/matrix.h"
#include "math/element.h"

namespace opsnn {

// A row is the last axis of a tensor of rank 2 or 3, and the other axes number the rows.
inline int64_t WidthOf(const TensorView& view) {
  return view.rank > 0 ? view.dims[view.rank - 1] : 1;
}

inline int64_t RowCountOf(const TensorView& view) {
  return view.rank == 3 ? view.dims[0] * view.dims[1] : view.dims[0];
}

inline Matrix RowOf(const TensorView& view, int64_t row) {
  const int64_t offset =
      view.rank == 3 ? row / view.dims[1] * StepOf(view, 0) + row % view.dims[1] * StepOf(view, 1)
                     : row * StepOf(view, 0);
  return Matrix{DataOf(view), view.dtype, 0, WidthOf(view) > 1 ? StepOf(view, view.rank - 1) : 1}
      .Moved(offset);
}

// A tensor of rank 2 at most, which is read or written an element at a time. It may be absent.
class SmallTable {
 public:
  SmallTable() = default;
  SmallTable(const TensorView* view, std::string_view name) : view_(view), name_(name) {}

  explicit operator bool() const { return view_ != nullptr; }
  const TensorView* view() const { return view_; }
  std::string_view name() const { return name_; }
  int64_t size() const { return view_ != nullptr ? view_->size : 0; }
  int64_t rows() const { return DimOf(*view_, 0); }
  int64_t columns() const { return DimOf(*view_, 1); }

  // A vector is a column, and a single row or column repeats.
  Matrix matrix() const {
    return {DataOf(*view_), view_->dtype, StepOf(*view_, 0), StepOf(*view_, 1)};
  }
  float Number(int64_t row, int64_t column) const {
    return static_cast<float>(LoadElement(view_->dtype, matrix().From(row, column).data));
  }

  // These count the elements in row-major order.
  int64_t Integer(int64_t i) const { return LoadInteger(view_->dtype, At(i)); }
  // Refuses any other.
  int64_t IntegerIn(int64_t i, int64_t least, int64_t most) const;
  // These two do nothing if the table is absent. The first is for int32 and int64.
  void Set(int64_t i, int64_t value) const {
    if (view_ == nullptr) return;
    if (view_->dtype == kInt64) return StoreUnaligned(At(i), value);
    StoreUnaligned(At(i), static_cast<int32_t>(value));
  }
  void SetNumber(int64_t i, float value) const {
    if (view_ != nullptr) StoreElement(view_->dtype, At(i), value);
  }

 private:
  std::byte* At(int64_t i) const {
    return (columns() == 1 ? matrix().From(i, 0) : matrix().From(i / columns(), i % columns()))
        .data;
  }

  const TensorView* view_ = nullptr;
  std::string_view name_;
};

// Tokens, rows and experts are numbered in int32. Refuses more than that holds, and returns a * b.
int64_t Countable(std::string_view argument, std::string_view things, int64_t a, int64_t b = 1);

}  // namespace opsnn
