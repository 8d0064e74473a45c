// Cuts integer products into parts for threads, and into blocks for the caches.
#pragma once

#include "tiling/gemm.h"

namespace opsnn {

// The grid whose slowest thread has least to quantize, fetch and multiply.
GemmGrid PlanIntegerGrid(int64_t batch, const GemmSize& size, const GemmTile& tile, int threads);

struct IntegerBlocking {
  int64_t rows;     // That are quantized at a time, to their whole depth,
  int64_t columns;  // and whose sums are stored together.
};

// For a cell of at most this size, whose quantized rows take `row_bytes` each.
IntegerBlocking PlanIntegerBlocks(const GemmPart& cell, const GemmTile& tile, int64_t row_bytes);

}  // namespace opsnn
