// What the small tensors that steer a cache's update mean, and which values of theirs are refused.
#pragma once

#include "engine/cache_updates.h"

namespace opsnn::cpu {

void CheckSlots(const CacheWriteProblem& p);

// Where in its entry's row of `slots` a token's number is.
inline int64_t ColumnOfSlot(const CacheWriteProblem& p, int64_t position) {
  return p.meaning == CacheWriteProblem::Slots::kOfPages ? position / p.keys.cache.dims[1]
                                                         : position;
}

// From that number. Negative for a token that is left out.
inline int64_t SlotOf(const CacheWriteProblem& p, int64_t entry, int64_t position, int64_t given) {
  using enum CacheWriteProblem::Slots;
  const int64_t places = p.keys.cache.dims[1];
  if (given < 0 || p.meaning == kOfTokens) return given;
  return p.meaning == kOfPages ? given - given % places + position % places
                               : entry * places + given;
}

int64_t LengthOf(const CacheReadProblem& p, int64_t entry);
int64_t OffsetOf(const CacheReadProblem& p, int64_t entry);
// Returns the number of tokens.
int64_t CheckSequences(const CacheReadProblem& p);

bool IsWanted(const ListUpdateProblem& p, int64_t i);
void CheckStarts(const ListUpdateProblem& p);

}  // namespace opsnn::cpu
