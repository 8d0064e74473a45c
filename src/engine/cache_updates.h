// The problems that keep a cache of keys and values up to date. Each refuses a bad index before it
// writes anything.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "core/tensor.h"

namespace opsnn {

// Tokens, and the cache in which each can have a place. The last two axes of either hold a token's
// elements in row-major order, and need not be cut alike.
struct TokenRows {
  TensorView tokens;  // [entries, positions, *, *]
  TensorView cache;   // [pages, places, *, *]
};

// Slot s is place s % places of page s / places. Of tokens with one slot, the last stays.
struct CacheWriteProblem {
  static constexpr std::string_view kEngine = "cache_write";

  // What `slots`, which has a row for each entry, holds. A negative number leaves tokens out.
  enum class Slots {
    kOfTokens,
    kOfPages,     // For each page's worth of tokens, a slot of the page that they fill.
    kInOwnPages,  // For each token, a place in the page of its entry.
  };

  TokenRows keys;
  std::optional<TokenRows> values;
  TensorView slots;
  Slots meaning = Slots::kOfTokens;
  std::string_view argument;
  const TensorView* one = nullptr;  // Becomes 1, for a composite's later writes to wait for.
};

// The sequences come to lie one after another, in the one entry of the tokens.
struct CacheReadProblem {
  static constexpr std::string_view kEngine = "cache_read";

  TokenRows keys, values;
  const TensorView& page_table;
  const TensorView& lengths;
  bool lengths_are_bounds;    // A sequence lies between two neighbours.
  const TensorView* offsets;  // A sequence starts with the page that holds this position.
};

// Target i takes updates[i] from starts[i] on, along an axis of its own.
struct ListUpdateProblem {
  static constexpr std::string_view kEngine = "list_update";

  std::span<const TensorView> targets;
  const TensorView& starts;
  const TensorView& updates;
  const TensorView* mask;  // 0 leaves a target out.
  int axis;                // Of `updates`.
};

// Moves the inputs of a batch of sequences on to their next tokens; see AdvanceStep.
struct DecodingStepProblem {
  static constexpr std::string_view kEngine = "decoding_step";

  const TensorView &tokens, &sampled, &positions, &lengths, &slots, &page_table;
  const TensorView *drafts, *accepted;  // Both or neither.
  int64_t page_rows;
};

}  // namespace opsnn
