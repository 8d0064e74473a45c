// The scales of a product's columns, which may come packed with their offsets.
#pragma once

#include "backend/cpu/loops.h"
#include "engine/matrix.h"
#include "tiling/gemm.h"

namespace opsnn::cpu {

// From the start of a row of each, in fp32. A scale of 64 bits is a PackedScale, whose offset
// serves unless `offset` has data. What is absent gives 1 or 0.
void ReadScales(const Loops& loops, const Matrix& scale, const Matrix& offset, int64_t count,
                float* scales, float* offsets);

// For a part of each matrix: int8 `out` = round(results * scale + offset), from fp32.
void RoundResults(Isa isa, const Matrix& results, const Matrix& scale, const Matrix& offset,
                  const GemmPart& part, const Matrix& out);

}  // namespace opsnn::cpu
