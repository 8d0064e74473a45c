#include "backend/cpu/products/attention_tiling.h"

#include <numeric>

namespace opsnn::cpu {
namespace {

constexpr int64_t kMostBlockHeads = 48;
constexpr double kUsualBlockRows = 144, kMostBlockRows = 768;
constexpr int64_t kTileRows = 6;  // Of the microkernel.

// The size of the fewest equal parts, of about `most` each, in multiples of `step`.
int64_t EvenPart(int64_t count, int64_t most, int64_t step = 1) {
  count = std::max<int64_t>(count, 1);
  return std::min(RoundUp(CeilDiv(count, CeilDiv(count, std::max(most, step))), step), count);
}

}  // namespace

AttentionTiling::AttentionTiling(const AttentionInputs& in, int64_t strip_rows, int64_t most_keys,
                                 int threads)
    : block_heads(EvenPart(in.group, kMostBlockHeads)),
      block_keys(std::clamp<int64_t>(in.keys, 1, most_keys)) {
  const int64_t fills_tiles = kTileRows / std::gcd(kTileRows, block_heads);
  strip_queries = std::max<int64_t>(strip_rows / block_heads, 1);
  if (strip_queries >= fills_tiles) strip_queries -= strip_queries % fills_tiles;
  strip_queries = std::clamp<int64_t>(in.queries, 1, strip_queries);
  // One block of keys stays packed from one block of queries to the next. Several are packed anew
  // for each, so those are as large as still leaves every thread a few. Blocks are smaller than
  // usual only if some threads would otherwise have none.
  const double share = 1.0 * in.batch * in.heads() * in.queries / threads;
  const double rows = std::clamp(share / 4, std::min(share, kUsualBlockRows),
                                 in.keys <= most_keys ? kUsualBlockRows : kMostBlockRows);
  block_queries = EvenPart(in.queries, static_cast<int64_t>(rows) / block_heads, strip_queries);
  head_blocks = CeilDiv(in.group, block_heads);
  query_blocks = CeilDiv(in.queries, block_queries);
}

int64_t AttentionTiling::InTurn(int64_t turn) const {
  const int64_t own = turn % query_blocks;
  return turn - own + (own % 2 == 0 ? query_blocks - 1 - own / 2 : own / 2);
}

QueryBlock AttentionTiling::Block(const AttentionInputs& in, int64_t pair, int64_t index) const {
  const int64_t entry = pair / in.key_heads, key_head = pair % in.key_heads;
  const Sequence sequence = in.SequenceOf(entry);
  const int64_t query = index % query_blocks * block_queries;
  const int64_t head = key_head * in.group + index / query_blocks * block_heads;
  return {entry,
          key_head,
          sequence,
          {head, std::min(head + block_heads, (key_head + 1) * in.group)},
          {query, std::min(query + block_queries, sequence.queries.size())}};
}

}  // namespace opsnn::cpu
