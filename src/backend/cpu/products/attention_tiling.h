// How attention is cut up. The strips and the blocks of keys, which decide the results' bits,
// depend on shapes alone.
#pragma once

#include "core/shape.h"
#include "engine/attention.h"

namespace opsnn::cpu {

// Some queries of some heads that share a key head. Its rows are numbered by query and then by
// head, so that neighbours see much the same keys.
struct QueryBlock {
  int64_t entry, key_head;
  Sequence sequence;
  IndexRange heads, queries;  // The queries count from the start of the sequence.

  int64_t rows() const { return heads.size() * queries.size(); }
};

// A block of queries meets the keys a block at a time, and does so in strips, whose scores stay in
// the nearest caches.
struct AttentionTiling {
  // `strip_rows` is what to aim for.
  AttentionTiling(const AttentionInputs& in, int64_t strip_rows, int64_t most_keys, int threads);

  int64_t block_heads, strip_queries, block_queries, block_keys;
  int64_t head_blocks, query_blocks;  // For each key head.

  int64_t strip_rows() const { return strip_queries * block_heads; }
  int64_t block_rows() const { return block_queries * block_heads; }
  int64_t blocks() const { return head_blocks * query_blocks; }

  // `pair` counts the key heads of all entries. A short sequence has blocks without queries.
  QueryBlock Block(const AttentionInputs& in, int64_t pair, int64_t index) const;
  // The index of the block to hand out at a turn. Early and late blocks alternate, since under a
  // causal mask the late ones cost most.
  int64_t InTurn(int64_t turn) const;
};

}  // namespace opsnn::cpu
