// A thread's packed copy of some rows of a left operand, to their whole depth. It outlasts a unit
// of work, so the next unit, or a sibling product, may find its rows packed already.
#pragma once

#include <utility>

#include "engine/matrix.h"

namespace opsnn::cpu {

class Slab {
 public:
  enum class Form { kRows, kPanels };

  explicit Slab(std::byte* data) : data_(data) {}
  std::byte* data() const { return data_; }

  // Whether it lacks these rows in this form. If so, the caller packs them.
  bool Claim(const Matrix& left, int64_t rows, int64_t depth, Form form) {
    const Key key{left.data, left.dtype, left.row_stride, left.column_stride, rows, depth, form};
    return std::exchange(key_, key) != key;
  }

 private:
  struct Key {
    const std::byte* data;
    DType dtype;
    int64_t row_stride, column_stride, rows, depth;
    Form form;
    bool operator==(const Key&) const = default;
  };

  std::byte* data_;
  Key key_{};
};

}  // namespace opsnn::cpu
