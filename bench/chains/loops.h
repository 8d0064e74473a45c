// The peer of a fused chain: the same formulas, compiled as one loop.
#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace opsnn::bench {

struct ChainJob {
  void* const* tensors;  // The inputs, then the outputs. They are aligned to a cache line.
  int64_t first_row;
  int64_t end_row;
  bool prefetch;
  bool streaming;
};

using ChainLoop = void (*)(const ChainJob& job);

// Null for a dtype that does not compute in fp32.
ChainLoop ChainLoopOf(int chain, DType dtype);

// The instruction set that they were compiled for.
extern const char* const kChainIsa;

}  // namespace opsnn::bench
