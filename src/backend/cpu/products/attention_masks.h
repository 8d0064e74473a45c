// What takes weights out of attention: the window, the mask and the bias, and then dropout.
#pragma once

#include "backend/cpu/products/attention_operands.h"

namespace opsnn::cpu {

// Works out which of a block's keys a strip sees, and with what biases.
template <class T>
class StripRules {
 public:
  StripRules(const AttentionInputs& in, const AttentionTiling& tiling, Isa isa, Room& room);

  // The strip's scores, for which `scores` has room. Its columns count from the first of `keys`,
  // and start at a whole panel. They leave out what no row sees, and so may be empty.
  ScoreTile<T> Tile(const QueryBlock& strip, IndexRange keys, const ScratchRows<T>& scores);

 private:
  // Where the biases of a strip's rows lie. The steps count elements.
  struct Biases {
    const T* data;
    int64_t query_step, head_step;
  };

  Biases FindBiases(const QueryBlock& strip, int64_t first_key, IndexRange columns);
  Matrix BiasAt(const QueryBlock& strip, int64_t head, IndexRange keys) const;
  IndexRange Trimmed(const QueryBlock& strip, const Biases& biases, IndexRange columns) const;

  const AttentionInputs& in_;
  const AttentionLoopsIn<T>& loops_;
  const bool biased_;
  // Rows that do not differ share their biases.
  const bool differs_by_head_, differs_by_query_;
  ScratchRows<T> biases_;
  ScoreRule<T>* rules_;
  T* const diagonals_;  // A bias that depends on distance alone has a number for each.
};

// A weight's fate follows from the stream, its row and its key alone, so that the gradients drop
// what the forward pass did however they are tiled. It takes 16 random bits, or one of a mask.
template <class T>
class StripDropout {
 public:
  // Blocks of keys must start at multiples of this.
  static constexpr int64_t kKeysPerGroup = 128;

  StripDropout(const AttentionInputs& in, const AttentionTiling& tiling, Isa isa, Room& room);

  explicit operator bool() const { return dropout_.chance > 0; }
  // For the weights that stay.
  T factor() const { return dropout_.chance < 1 ? static_cast<T>(1 / (1 - dropout_.chance)) : 0; }

  void Draw(const QueryBlock& strip, int64_t first_key, IndexRange columns);
  // Of the rows and columns that were drawn last.
  void Apply(const ScratchRows<T>& weights, int64_t rows, IndexRange columns) const;

 private:
  void CopyBits(int64_t first_bit, int64_t count, uint16_t* to) const;
  int64_t WeightsBefore(int64_t entry);

  const AttentionInputs& in_;
  const WeightDropout& dropout_;
  const Isa isa_;
  const uint32_t threshold_;
  const int64_t pitch_;
  uint16_t* const draws_;  // For each row, a draw for each column, or the bits of those in use.
  int64_t counted_entries_ = 0, counted_weights_ = 0;
};

}  // namespace opsnn::cpu
