// The steps of attention between its two products. Rows may be used up to a whole cache line.
#pragma once

#include <cstdint>

#include "backend/cpu/per_isa.h"

namespace opsnn::cpu {

// The softmax of one query, over the keys so far.
struct RunningSoftmax {
  float highest;
  float total;  // Of exp(score - highest).
};

struct AttentionLoops {
  // A count of leading scores, past which all are -inf.
  int64_t (*visible)(const float* scores, int64_t keys);
  // Turns a row of scores into weights, and rescales the query's sums of values to go with them.
  void (*weigh)(float* scores, int64_t keys, RunningSoftmax& softmax, float* sums,
                int64_t features);
};
OPSNN_PER_ISA(AttentionLoops, kAttentionLoops, AttentionLoopsFor)

}  // namespace opsnn::cpu
