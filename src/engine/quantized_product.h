// A product whose right operand is stored as small integers, with a scale for each group of depths.
#pragma once

#include "engine/product.h"

namespace opsnn {

// Element (p, j) is (integer(p, j) + offset(p / group, j)) * scale(p / group, j).
struct QuantizedMatrix {
  // The axis along which int4 comes in words of eight. Its stride then leads from word to word.
  enum class Words { kNone, kDown, kAcross };

  const std::byte* base;
  DType dtype;  // int8, or int4 with the even element of a byte in its lower half.
  int64_t first, row_stride, column_stride;  // In elements, from `base`.
  int64_t group;
  Matrix scale, offset;
  bool has_offset;
  Words words = Words::kNone;

  int64_t IndexOf(int64_t row, int64_t column) const {
    const auto along = [](int64_t index, int64_t stride, bool in_words) {
      return in_words ? (index >> 3) * stride + (index & 7) : index * stride;
    };
    return first + along(row, row_stride, words == Words::kDown) +
           along(column, column_stride, words == Words::kAcross);
  }
  const std::byte* ByteOf(int64_t index) const {
    return base + (dtype == kInt4 ? index >> 1 : index);
  }
  int IntegerAt(int64_t row, int64_t column) const {
    const int64_t index = IndexOf(row, column);
    const auto byte = std::to_integer<int>(*ByteOf(index));
    if (dtype == kInt8) return (byte ^ 0x80) - 0x80;
    return ((byte >> (index & 1) * 4 & 0xf) ^ 8) - 8;
  }

  // Whether each row is contiguous from the start of a byte.
  bool HasWholeRows() const {
    return column_stride == 1 && (dtype == kInt8 || (first % 2 == 0 && row_stride % 2 == 0));
  }
  // For reading the integers alone.
  QuantizedMatrix Transposed() const {
    QuantizedMatrix turned = *this;
    std::swap(turned.row_stride, turned.column_stride);
    if (words != Words::kNone) turned.words = words == Words::kDown ? Words::kAcross : Words::kDown;
    return turned;
  }
};

// An element of int32 holds eight of int4, the first in its lowest bits.
constexpr int64_t CodesIn(DType element) { return element == kInt32 ? 8 : 1; }

// The last two axes of int8, int4 or int32, in one group and without a scale. The codes of an int32
// lie along the axis at `place` from the end, which is 1 or 2.
QuantizedMatrix CodesOf(const TensorView& view, int place = 1);
// The shape of all its axes, counted in codes.
Shape CodeShapeOf(const TensorView& view, int place = 1);
// That place, in the right operand of a product: it is [K, N / 8] or else [K / 8, N].
int PackedPlaceOf(const TensorView& right, int64_t depth);

// As torch.matmul has it for two batches of matrices. Refuses a `right` that does not fit.
Shape CodeProductShape(const Shape& left, std::string_view name, const TensorView& right,
                       bool transposes_right = false);

// An operand's stride from row to row, and along an axis of the batch.
struct RowsAndBatch {
  int64_t* row_stride;
  int64_t batch_stride;
};
// Makes more rows of that axis, if every operand's strides allow it.
bool JoinRows(int64_t& rows, int64_t size, std::initializer_list<RowsAndBatch> operands);

// As StrideFromEnd, but in codes.
inline int64_t CodeStrideFromEnd(const TensorView& view, int place) {
  return StrideFromEnd(view, place) * CodesIn(view.dtype);
}

struct QuantizedProductProblem {
  static constexpr std::string_view kEngine = "quantized_product";

  GemmSize size;
  Matrix left;
  QuantizedMatrix right;
  Matrix bias, out;

  // An int8 `out` gets round(result * out_scale + out_offset). The scale may be a PackedScale.
  Matrix out_scale = {}, out_offset = {};
  Axes<3> batch = {};  // Of `left`, `right` and `out`.

  // Whether each column is contiguous from the start of a byte, and both the depth and the groups
  // are multiples of `step`.
  bool HasWholeColumnsOf(int64_t step) const {
    return right.Transposed().HasWholeRows() && size.depth % step == 0 && right.group % step == 0;
  }

  QuantizedProductProblem At(int64_t product) const {
    const Axes<3>::Offsets at = batch.OffsetsOf(product);
    QuantizedProductProblem one = *this;
    one.left = left.Moved(at[0]);
    one.right.first += at[1];
    one.out = out.Moved(at[2]);
    return one;
  }
};

}  // namespace opsnn
