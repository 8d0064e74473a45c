// The steps of coding a row of fp32. They take any count, but read and write whole vectors: each
// array needs room up to a multiple of kRowPadding, and that much more for a sum, the extremes or
// a gate. A result may replace an operand.
#pragma once

#include "backend/cpu/per_isa.h"
#include "engine/coding.h"

namespace opsnn::cpu {

inline constexpr int64_t kRowPadding = 32;

// A number for each column, or with a step of 0 a vector's worth of the one for all.
struct ColumnNumbers {
  const float* data;
  int64_t step = 1;
};

struct RepeatedNumber {
  constexpr explicit RepeatedNumber(float number) {
    for (float& lane : lanes) lane = number;
  }
  constexpr operator ColumnNumbers() const { return {lanes, 0}; }

  float lanes[16] = {};
};

// Its bits are those of an int32 zero too.
inline constexpr RepeatedNumber kZeroColumns(0), kUnitColumns(1);

// Both are NaN if any element is.
struct RowExtremes {
  float least, most;
};

// (sum + whole_bias) * scale * row_scale + bias. The first addition is of int32, and wraps.
struct SumScaling {
  ColumnNumbers whole_bias, scale;
  float row_scale;
  ColumnNumbers bias;
};

// clamp(round(x * scale + zero)), or the same with x / scale. NaN gives 0.
struct CodeGridRow {
  ColumnNumbers scale;
  bool divides;
  ColumnNumbers zero;
  float least, most;
  CodeRounding rounding = CodeRounding::kNearestEven;
};

struct CodingLoops {
  void (*scale_sums)(const int32_t* sums, const SumScaling& scaling, float* to, int64_t count);
  void (*add)(const float* x, ColumnNumbers y, float* to, int64_t count);
  void (*multiply)(const float* x, ColumnNumbers y, float* to, int64_t count);
  double (*sum_of_squares)(const float* x, int64_t count);
  // `count` is that of the results, which start where the operands did.
  void (*activate)(const RowActivation& activation, float* x, int64_t count);
  RowExtremes (*extremes)(const float* x, int64_t count);
  void (*widen_extremes)(const float* x, float* least, float* most, int64_t count);
  void (*round_to_codes)(const float* x, const CodeGridRow& grid, int8_t* to, int64_t count);
  // The same before rounding, and NaN stays.
  void (*fit_into_range)(const float* x, const CodeGridRow& grid, float* to, int64_t count);

  // These two touch no more than `pairs` pairs of codes, and their arrays lie apart.
  void (*unpack_nibbles)(const std::byte* from, int8_t* to, int64_t pairs);
  void (*pack_nibbles)(const int8_t* from, std::byte* to, int64_t pairs);
};
OPSNN_PER_ISA(CodingLoops, kCodingLoops, CodingLoopsFor)

}  // namespace opsnn::cpu
