#include "backend/cpu/caches/schedule.h"

#include <utility>

#include "tiling/even_split.h"

namespace opsnn::cpu {
namespace {

// Parts start at multiples of this, where pages mostly do.
constexpr int64_t kPartGrain = 64;
constexpr int64_t kLeastPartKeys = 128, kWantedParts = 64;

}  // namespace

CacheSchedule::CacheSchedule(const AttentionInputs& in, const AttentionTiling& tiling,
                             int64_t bundle_heads, int64_t few_queries)
    : tiling_(tiling),
      group_heads_(in.group),
      bundle_heads_(bundle_heads),
      bundles_(in.key_heads / bundle_heads),
      few_queries_(std::min(few_queries, in.queries)) {
  tiling_.block_queries =
      std::max(tiling_.block_queries, RoundUp(few_queries_, tiling_.strip_queries));
}

int64_t CacheSchedule::MostPartialUnits(const CachedAttentionProblem& problem) {
  const AttentionInputs& in = problem.attention.in;
  if (in.keys <= kLeastPartKeys) return 0;
  const double parts = 1.0 * problem.all_queries() * in.heads() * CeilDiv(in.keys, kLeastPartKeys);
  return static_cast<int64_t>(std::min<double>(parts, 2 * kWantedParts));
}

void CacheSchedule::Add(const AttentionInputs& in, IndexRange entries, const Sequence& sequence) {
  const int64_t queries = sequence.queries.size();
  if (queries == 0) return;
  IndexRange keys = in.window.KeysOf({0, queries}, sequence).Within({0, sequence.keys.size()});
  keys = keys.empty() ? IndexRange() : IndexRange{keys.first & -kPartGrain, keys.end};
  groups_.push_back({entries, sequence, keys, CeilDiv(queries, tiling_.block_queries)});
  work_ += (1.0 * queries * in.group + 16) * (keys.size() + 16.0) *
           (in.features + in.value_features + 16.0) * entries.size() * in.key_heads;
}

// A block with more than its share of all the keys that may be divided gets parts of over half a
// share each, which bounds their number.
void CacheSchedule::Cut() {
  double total = 0;
  for (const Group& group : groups_) {
    if (MayDivide(group)) total += static_cast<double>(BlocksOf(group)) * group.keys.size();
  }
  const auto share = static_cast<int64_t>(std::min(total / kWantedParts, 0x1p40)) + 1;
  const int64_t part_keys = RoundUp(std::max(share, kLeastPartKeys), kPartGrain);
  int64_t partials = 0;
  for (Group& group : groups_) {
    if (MayDivide(group)) group.parts = std::max<int64_t>(CeilDiv(group.keys.size(), part_keys), 1);
    const int64_t units = BlocksOf(group) * group.parts;
    group.first_unit = units_;
    group.first_partial = partials;
    for (int64_t unit = 0; group.parts > 1 && unit < units; unit += group.parts) {
      divided_.push_back(units_ + unit);
      partials += group.parts;
    }
    units_ += units;
  }
}

auto CacheSchedule::At(int64_t unit) const -> Unit {
  const Group& group = std::ranges::upper_bound(groups_, unit, {}, &Group::first_unit)[-1];
  int64_t rest = unit - group.first_unit;
  const auto next_index = [&](int64_t count) { return std::exchange(rest, rest / count) % count; };
  const int64_t part = next_index(group.parts);
  const int64_t first_partial = group.first_partial + rest * group.parts;
  AttentionTiling own = tiling_;
  own.query_blocks = group.query_blocks;
  const int64_t query = own.InTurn(next_index(own.query_blocks)) * own.block_queries;
  const int64_t head = next_index(own.head_blocks) * own.block_heads;
  const int64_t key_head = next_index(bundles_) * bundle_heads_;
  const QueryBlock block{
      group.entries.first + rest,
      key_head,
      group.sequence,
      IndexRange{head, std::min(head + own.block_heads, group_heads_)}.Moved(key_head *
                                                                             group_heads_),
      {query, std::min(query + own.block_queries, group.sequence.queries.size())}};

  const EvenSplit grains{CeilDiv(group.keys.size(), kPartGrain), static_cast<int>(group.parts)};
  const auto start = [&](int64_t k) { return grains.FirstOf(static_cast<int>(k)) * kPartGrain; };
  const IndexRange keys = IndexRange{start(part), start(part + 1)}.Moved(group.keys.first);
  return {block, keys.Within(group.keys), part, group.parts, first_partial};
}

QueryBlock CacheSchedule::Beside(QueryBlock block, int64_t head) const {
  block.key_head += head;
  block.heads = block.heads.Moved(head * group_heads_);
  return block;
}

}  // namespace opsnn::cpu
