// One thread's way through the stages of a CodingProblem.
#pragma once

#include <span>

#include "backend/cpu/coding/loops.h"
#include "backend/cpu/loops.h"

namespace opsnn::cpu {

class RowCoding {
 public:
  // For `columns` columns at a time.
  static int64_t ScratchBytes(const CodingProblem& problem, int64_t columns);

  RowCoding(const CodingProblem& problem, std::span<const int64_t> group_ends, int64_t columns,
            Isa isa, std::byte* scratch);

  // Only a problem that fits nothing and keeps its columns apart may be given part of a row.
  void CodeRow(int64_t row, int64_t first_column, int64_t columns);
  // The rows of one row of blocks, which is the problem's `band`th.
  void CodeBand(int64_t band, int64_t first_row, int64_t rows);

 private:
  // A coefficient in fp32 or int32, which is read again only when another part of it is needed.
  struct Held {
    const RowNumbers* numbers = nullptr;
    float* room = nullptr;
    int64_t first = -1;
  };
  struct Fitted {
    float divisor, zero;
  };
  static constexpr int kMostHeld = 12;

  // False if the row belongs to no group.
  bool MoveTo(int64_t row);
  ColumnNumbers Numbers(const RowNumbers& numbers, ColumnNumbers otherwise = kZeroColumns,
                        DType as = kFloat32);

  void Decode();
  void Normalize();
  void ComputeValues();
  // The values times the coder's factor, unless Encode can apply that.
  const float* Smoothed(const RowCoder& coder);

  Fitted Fit(const RowCoder& coder, RowExtremes extremes, int64_t block) const;
  void Encode(const RowCoder& coder, const float* x, ColumnNumbers scale, bool divides,
              ColumnNumbers zero);
  void FitAndEncode(const RowCoder& coder, const float* x);
  void WriteZeros();

  const CodingProblem& p_;
  std::span<const int64_t> group_ends_;
  const Loops& loops_;
  const CodingLoops& steps_;
  float *values_, *spare_, *divisors_, *zeros_;
  int8_t *codes_, *packed_;
  Held held_[kMostHeld];

  int64_t row_ = 0, group_ = 0, first_column_ = 0;
  int64_t columns_ = 0;  // Of the row as it now is, which a gate halves.
};

}  // namespace opsnn::cpu
