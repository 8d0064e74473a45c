// The coding engine's problem: rows that are decoded, normalized or activated, and then rounded to
// codes, each in one visit. A row is `width` neighbours in the row-major order of x.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

// Codes of 4 bits fill a tensor of int32 or int8, the first in the lowest bits of an element.
constexpr int CodesPerElement(DType code, DType element) {
  return code == kInt4 ? 2 * SizeOf(element) : 1;
}

enum class CodeRounding { kNearestEven, kDown, kUp, kTowardZero };

// A coefficient. Only the row-major order of its elements counts, and one element serves all.
struct RowNumbers {
  enum class Per {
    kColumn,
    kRow,    // They repeat if there are more rows.
    kGroup,  // For each group of rows in turn: one number, or one for each column.
  };

  const TensorView* tensor = nullptr;
  Per per = Per::kColumn;

  explicit operator bool() const { return tensor != nullptr; }
};

// Runs of neighbouring rows. Errors name them groupIndex.
struct RowGroups {
  const TensorView* index = nullptr;  // Where each ends, or else how many rows it has.
  bool has_counts = false;
  bool may_leave_rows = false;  // Those after the last group get zeros.
};

// (x + offset) * scale; or for sums of int32, (x + int32 bias) * scale * row_scale + other bias.
struct RowDecoding {
  DType code = kFloat32;  // What x holds. Only kInt4 and kInt32 make a difference.
  RowNumbers offset, scale, row_scale, bias;
};

struct RowNorm {
  RowNumbers gamma, beta;  // There is no norm without gamma.
  double epsilon = 0;
  const TensorView* rstd = nullptr;
};

struct RowActivation {
  enum class Kind { kNone, kGelu, kTanhGelu, kSwiGlu, kClampedSwiGlu };
  // Where the operand of the sigmoid lies, in a row that has two operands.
  enum class Gate { kFirstHalf, kSecondHalf, kEvenColumns };

  Kind kind = Kind::kNone;
  Gate gate = Gate::kFirstHalf;
  float limit = 0, alpha = 1, bias = 0;  // Of the clamped kind.

  bool halves_row() const { return kind == Kind::kSwiGlu || kind == Kind::kClampedSwiGlu; }
};

// codes = round(value * factor / divisor + zero), within the range of `code`.
struct RowCoder {
  // Unless they are given, the divisor and the zero are fitted to each block of values.
  enum class Fit { kGiven, kSymmetric, kAsymmetric };

  const TensorView* codes = nullptr;
  DType code = kInt8;
  RowNumbers factor, divisor, zero;
  CodeRounding rounding = CodeRounding::kNearestEven;
  Fit fit = Fit::kGiven;
  const TensorView *divisors = nullptr, *zeros = nullptr;  // Receive what was fitted.
  bool reports_reciprocal = false;                         // Of each divisor.
  float least_divisor = 0;
};

// The values that share a fitted divisor. Blocks tile each matrix of `matrix_rows` rows.
struct RowBlocks {
  int64_t matrix_rows = 1, rows = 1, columns = INT64_MAX;
};

// The stages run in this order. Blocks of several rows allow one coder, and no other output.
struct CodingProblem {
  static constexpr std::string_view kEngine = "coding";

  const TensorView* x;
  int64_t rows, width;
  RowGroups groups;
  RowDecoding decoding;
  const TensorView *addend = nullptr, *sums = nullptr;
  RowNorm norm;
  RowActivation activation;
  const TensorView* values = nullptr;  // Receives them as they are now.
  RowCoder coders[2];
  RowBlocks blocks;
  const TensorView* unused[2] = {};  // Outputs that get zeros.

  int64_t coded_width() const { return activation.halves_row() ? width / 2 : width; }
};

// A float32 scale and a whole offset in 64 bits, as quantized products take them.
struct PackedScale {
  static constexpr int kOffsetBit = 37, kOffsetBits = 9, kMarkBit = 46;
  static constexpr int kDroppedBits = 13;  // Of the scale, whose bits are the lowest 32.
};

struct ScalePackingProblem {
  static constexpr std::string_view kEngine = "scale_packing";

  const TensorView *scale, *offset, *out;  // Each input has one element, or as many as `out`.
  bool rounds;                             // The scale, which is otherwise cut.
};

}  // namespace opsnn
