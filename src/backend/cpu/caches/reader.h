// Finds the keys or the values of a sequence in their cache.
#pragma once

#include "backend/cpu/products/attention_operands.h"
#include "engine/cached_attention.h"

namespace opsnn::cpu {

// A block names the sequence and the key head, and keys count from the start of that sequence.
class CacheReader {
 public:
  static constexpr int64_t kMostStaged = 64;  // A whole number of the widest panels.

  // Rows that lie equally far apart.
  struct Stretch {
    Matrix rows;
    int64_t count;
    int64_t page, place;  // Of the first. An entry without pages is one page.
  };

  CacheReader(const CachedAttentionProblem& problem, const CachedRows& source, Isa isa, Room& room);

  // Whether the rows are contiguous floats, which a product can read where they lie.
  static bool IsPlain(const CachedRows& source);
  // Whether each head's features follow those of the head before.
  static bool HeadsAdjoin(const CachedRows& source);

  bool is_plain() const { return is_plain_; }
  int64_t features() const { return source_.features; }

  // The longest that starts at `key`. It may reach past the end of the sequence.
  Stretch Locate(const QueryBlock& block, int64_t key) const;
  // At most kMostStaged rows as floats: in place if they can be, or else in scratch memory that the
  // next call overwrites.
  Matrix Read(const QueryBlock& block, IndexRange keys) const;

 private:
  void Decode(const QueryBlock& block, int64_t key, const Stretch& stretch, int64_t row) const;

  const CachedAttentionProblem& problem_;
  const CachedRows& source_;
  const Isa isa_;
  const bool is_plain_;
  Heads heads_;  // Of the first tensor.
  int64_t chunk_features_, chunk_stride_ = 0;
  const ScratchRows<float> staged_, factors_;  // The latter has the scales, and the offsets.
};

}  // namespace opsnn::cpu
