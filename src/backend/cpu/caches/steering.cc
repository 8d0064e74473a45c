#include "backend/cpu/caches/steering.h"

#include "backend/cpu/caches/elements.h"
#include "core/error.h"
#include "core/shape.h"

namespace opsnn::cpu {

void CheckSlots(const CacheWriteProblem& p) {
  const TensorView& cache = p.keys.cache;
  const int64_t end =
      cache.dims[1] * (p.meaning == CacheWriteProblem::Slots::kInOwnPages ? 1 : cache.dims[0]);
  for (int64_t at = 0; at < p.slots.size; ++at) {
    const int64_t slot = IntegerIn(p.slots, at / p.slots.dims[1], at % p.slots.dims[1]);
    if (slot < end) continue;
    Refuse(p.argument, ": expected values below ", end, ", given ", slot, " as element ", at);
  }
}

int64_t LengthOf(const CacheReadProblem& p, int64_t entry) {
  const int64_t given = IntegerIn(p.lengths, entry);
  if (!p.lengths_are_bounds || given < 0) return given;
  return std::max<int64_t>(IntegerIn(p.lengths, entry + 1), -1) - given;
}

int64_t OffsetOf(const CacheReadProblem& p, int64_t entry) {
  return p.offsets != nullptr ? IntegerIn(*p.offsets, entry) : 0;
}

int64_t CheckSequences(const CacheReadProblem& p) {
  const int64_t pages = p.keys.cache.dims[0], places = p.keys.cache.dims[1];
  const int64_t room = p.keys.tokens.dims[1], listed = p.page_table.dims[1];
  int64_t total = 0;
  for (int64_t entry = 0; entry < p.page_table.dims[0]; ++entry) {
    const int64_t length = LengthOf(p, entry), offset = OffsetOf(p, entry);
    if (length < 0 || length > room - total) {
      Refuse("lengths: expected lengths of at least 0 and at most ", room, " in all, given ",
             length, " for sequence ", entry, " after ", total);
    }
    if (offset < 0) Refuse("offsets: expected values of at least 0, given ", offset);
    if (length == 0) continue;
    if (places == 0 || offset / places > listed - CeilDiv(length, places)) {
      Refuse("lengths: expected a sequence within ", listed, " pages of ", places, ", given ",
             length, " from position ", offset, " for sequence ", entry);
    }
    for (int64_t k = 0; k < CeilDiv(length, places); ++k) {
      const int64_t index = offset / places + k, page = IntegerIn(p.page_table, entry, index);
      if (page >= 0 && page < pages) continue;
      Refuse("blockTable: expected values of at least 0 and below ", pages, ", given ", page,
             " at position [", entry, ", ", index, "]");
    }
    total += length;
  }
  return total;
}

bool IsWanted(const ListUpdateProblem& p, int64_t i) {
  return p.mask == nullptr || IntegerIn(*p.mask, i) != 0;
}

void CheckStarts(const ListUpdateProblem& p) {
  for (int64_t i = 0; i < p.updates.dims[0]; ++i) {
    const int64_t start = IntegerIn(p.starts, i);
    const int64_t last = DimOf(p.targets[i], p.axis - 1) - p.updates.dims[p.axis];
    if (!IsWanted(p, i) || (start >= 0 && start <= last)) continue;
    Refuse("indices: expected values of at least 0 and below ", last + 1, ", given ", start,
           " at position [", i, "]");
  }
}

}  // namespace opsnn::cpu
