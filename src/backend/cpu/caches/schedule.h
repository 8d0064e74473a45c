// The units of work of sequences that differ in length.
#pragma once

#include <vector>

#include "backend/cpu/products/attention_tiling.h"
#include "engine/cached_attention.h"

namespace opsnn::cpu {

// A unit is a block of queries of a bundle of key heads, with one part of the keys. Only sequences
// with few queries have several parts. Those decide the results' bits, and follow from the lengths
// and not from the threads.
class CacheSchedule {
 public:
  struct Unit {
    QueryBlock block;  // That of the bundle's first key head.
    IndexRange keys;
    int64_t part, parts;
    int64_t first_partial;  // Where the parts of its block start among all the partial ones.

    // Those of one key head of the bundle.
    IndexRange PartialsOf(int64_t head, int64_t bundle_heads) const {
      return IndexRange{0, parts}.Moved(first_partial * bundle_heads + head * parts);
    }
  };

  // Sequences of up to `few_queries` may have parts. Blocks are made to hold that many.
  CacheSchedule(const AttentionInputs& in, const AttentionTiling& tiling, int64_t bundle_heads,
                int64_t few_queries);

  // How many units can have only a part of their keys, whatever the lengths.
  static int64_t MostPartialUnits(const CachedAttentionProblem& problem);

  // Entries that are alike, in any order. Cut must follow the last.
  void Add(const AttentionInputs& in, IndexRange entries, const Sequence& sequence);
  void Cut();

  const AttentionTiling& tiling() const { return tiling_; }
  int64_t bundle_heads() const { return bundle_heads_; }
  int64_t few_rows() const { return few_queries_ * tiling_.block_heads; }
  int64_t units() const { return units_; }
  double work() const { return work_; }  // In multiply-adds, of which a load costs about 16.
  // The first unit of each block that has several parts.
  const std::vector<int64_t>& divided() const { return divided_; }

  Unit At(int64_t unit) const;
  // The same queries for a later key head of the bundle.
  QueryBlock Beside(QueryBlock block, int64_t head) const;

 private:
  struct Group {
    IndexRange entries;
    Sequence sequence;
    IndexRange keys;  // Those that the window shows, from a whole grain on.
    int64_t query_blocks;
    int64_t parts = 1, first_unit = 0, first_partial = 0;
  };

  int64_t BlocksOf(const Group& group) const {
    return group.entries.size() * bundles_ * tiling_.head_blocks * group.query_blocks;
  }
  bool MayDivide(const Group& group) const { return group.sequence.queries.size() <= few_queries_; }

  AttentionTiling tiling_;
  int64_t group_heads_, bundle_heads_, bundles_, few_queries_;
  std::vector<Group> groups_;
  std::vector<int64_t> divided_;
  int64_t units_ = 0;
  double work_ = 0;
};

}  // namespace opsnn::cpu
