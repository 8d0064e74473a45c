// A batch of products of 8-bit or 4-bit integers, which are summed exactly and then scaled.
#pragma once

#include "engine/coding.h"
#include "engine/quantized_product.h"

namespace opsnn {

// Up to here no sum leaves int32.
inline constexpr int64_t kMostExactDepth = INT32_MAX / (128 * 128);

// out = activation((left @ right + int32 bias) * right.scale * left.scale + other bias + shift).
// An int8 `out` gets that rounded and clamped, and an int32 one the term in the inner brackets.
// A Matrix without data is left out.
struct ExactProductProblem {
  static constexpr std::string_view kEngine = "exact_product";

  GemmSize size;
  // Neither has an offset. The left scale is a column, and the right one has a row for each group,
  // which may be of PackedScale. Their offsets then stand for an absent shift.
  QuantizedMatrix left, right;
  Matrix bias, shift;  // Rows.
  Matrix out;
  RowActivation::Kind activation = RowActivation::Kind::kNone;  // One of a single operand.
  // Taken from the integers of `right`, and laid out like its scales. With these or with several
  // groups, there is no int32 bias or `out`.
  Matrix zero_points = {};
  Axes<5> batch = {};  // Of `left`, `right`, the left scale, `bias` and `out`.

  bool has_groups() const { return right.group < size.depth || zero_points.data != nullptr; }

  ExactProductProblem At(int64_t product) const {
    const Axes<5>::Offsets at = batch.OffsetsOf(product);
    ExactProductProblem one = *this;
    one.left.first += at[0];
    one.right.first += at[1];
    one.left.scale = left.scale.Moved(at[2]);
    one.bias = bias.Moved(at[3]);
    one.out = out.Moved(at[4]);
    return one;
  }
};

}  // namespace opsnn
