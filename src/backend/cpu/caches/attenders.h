// One thread's share of attention over a cache. Each class is called with units of a schedule.
#pragma once

#include "backend/cpu/caches/reader.h"
#include "backend/cpu/caches/schedule.h"
#include "backend/cpu/products/attention_masks.h"
#include "backend/cpu/products/attention_partials.h"
#include "backend/cpu/products/attention_sums.h"

namespace opsnn::cpu {

// What the threads have in common.
struct CacheJob {
  const CachedAttentionProblem& problem;
  const CacheSchedule& schedule;
  PartialSoftmaxes<float> partials;
  Isa isa;
};

// For many rows: keys and values are packed a block at a time, which all the strips then use.
class PackingAttender {
 public:
  PackingAttender(const CacheJob& job, Room& room);
  void operator()(int64_t index);

 private:
  void Attend(const QueryBlock& strip, int64_t row, IndexRange keys);
  // Packs a block of keys and values as far as `wanted`, unless that has been done.
  void Pack(const QueryBlock& block, IndexRange keys, int64_t wanted);
  PanelMatrix<float> KeysFrom(int64_t key, int64_t feature = 0) const;
  PanelMatrix<float> ValuesFrom(int64_t key) const;

  const CacheJob& job_;
  const AttentionInputs& in_;
  const AttentionLoopsIn<float>& loops_;
  const int64_t depth_;  // The features, with those of the rope.
  const ScratchRows<float> queries_, scores_;
  const BlockSums<float> sums_;
  StripRules<float> rules_;
  const CacheReader keys_, rope_keys_, values_;
  const int64_t key_panel_stride_, value_panel_stride_;
  float *const packed_keys_, *const packed_values_;
  std::array<int64_t, 4> held_ = {-1};  // The entry, the key head and the keys.
  int64_t ready_ = 0;
};

// For a few rows, as in decoding: keys and values are read once, where they lie.
class StreamingAttender {
 public:
  StreamingAttender(const CacheJob& job, Room& room);
  void operator()(int64_t index);

 private:
  // The rows of one key head of a bundle.
  struct Head {
    ScratchRows<float> queries, scores;
    BlockSums<float> sums;
    QueryBlock block = {};
  };

  std::span<Head> heads() const {
    return {heads_, static_cast<size_t>(job_.schedule.bundle_heads())};
  }
  void Attend(IndexRange keys);
  template <class Multiply>
  void Sweep(const CacheReader& reader, IndexRange keys, const Matrix& after,
             const Multiply& multiply) const;

  const CacheJob& job_;
  const AttentionInputs& in_;
  const AttentionLoops& loops_;
  StripRules<float> rules_;
  const CacheReader keys_, values_;
  Head* const heads_;  // The memory of each lies equally far from that of the one before.
};

// Once all the parts are done. It counts the key heads of the schedule's divided blocks.
class PartMerger {
 public:
  PartMerger(const CacheJob& job, Room& room);
  void operator()(int64_t index) const;

 private:
  const CacheJob& job_;
  const BlockSums<float> sums_;
};

}  // namespace opsnn::cpu
