// The vector loop that turns a cache's int8 codes into numbers.
#pragma once

#include "backend/cpu/per_isa.h"
#include "engine/matrix.h"

namespace opsnn::cpu {

// to = (codes + offsets) * scales
struct CodeRows {
  Matrix codes;
  int64_t rows, columns;
  const float* scales;
  const float* offsets;
  bool by_row;  // Whether those two have a number for each row, and not for each column.
  float* to;
  int64_t pitch;
};

struct CacheLoops {
  void (*decode)(const CodeRows& rows);
};
OPSNN_PER_ISA(CacheLoops, kCacheLoops, CacheLoopsFor)

}  // namespace opsnn::cpu
