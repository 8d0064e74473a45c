// Attention over a cache of keys and values, as in serving: each batch entry has lengths of its
// own, and its rows may lie in pages, in a tensor of their own, or behind a shared prefix.
#pragma once

#include "engine/attention.h"

namespace opsnn {

// Which axis of a tensor is which, or -1 if it has none. The last has the features: those of all
// heads if there is no axis of heads, and those of a chunk if there is one of chunks.
struct HeadAxes {
  // B is the batch or the pages, N the heads, C the chunks, and S or T the positions. With T, the
  // entries lie one after another.
  constexpr explicit HeadAxes(std::string_view letters = "BNSD")
      : rank(static_cast<int>(letters.size())),
        batch(static_cast<int>(letters.find('B'))),
        head(static_cast<int>(letters.find('N'))),
        chunk(static_cast<int>(letters.find('C'))),
        position(static_cast<int>(letters.find_first_of("ST"))),
        packed(letters[position] == 'T') {}

  // Of the first chunk.
  Heads Of(const TensorView& view, int64_t features) const;

  int rank, batch, head, chunk, position;
  bool packed;
};

// The rows that each batch entry has.
struct EntryLengths {
  std::span<const int64_t> given;  // One for each entry, one for all, or none for all the rows.
  bool are_ends = false;           // Each entry starts where the one before it ends.

  bool differ() const { return given.size() > 1; }
  IndexRange Of(int64_t entry, int64_t rows) const {
    if (given.empty()) return {0, rows};
    return {are_ends && entry > 0 ? given[entry - 1] : 0, given[differ() ? entry : 0]};
  }
};

// The keys, or the values. An int8 code stands for (code + offset) * scale.
struct CachedRows {
  enum class Scaling { kByFeature, kByPosition, kByPlaceInPage };

  std::span<const TensorView> tensors;  // One, or one for each entry.
  HeadAxes axes = HeadAxes();
  int64_t features = 0;
  const TensorView* prefix = nullptr;  // The rows that every entry starts with.
  std::optional<Heads> scale, offset;  // By entry, or else by page.
  Scaling scaling = Scaling::kByFeature;

  const TensorView& TensorOf(int64_t entry) const {
    return tensors[tensors.size() > 1 ? entry : 0];
  }
};

// A query that sees no key, or lies past its entry's length, gives zeros and a log_sum of -inf.
struct CachedAttentionProblem {
  static constexpr std::string_view kEngine = "cached_attention";

  // Without keys, values and ends. Its sizes are the most that the tensors have room for.
  AttentionProblem attention;
  EntryLengths query_lengths, key_lengths;
  bool packs_queries = false;
  CachedRows keys, values;
  // Further features of the queries and of the keys, if rope_keys has any.
  Heads rope_query;
  CachedRows rope_keys;
  int64_t prefix_length = 0;
  const TensorView* page_table = nullptr;  // A row of page numbers for each entry.
  int64_t pages = 0, page_rows = 0;

  int64_t all_queries() const {
    return attention.in.queries * (packs_queries ? 1 : attention.in.batch);
  }
  bool entries_differ() const {
    return query_lengths.differ() || key_lengths.differ() || keys.tensors.size() > 1;
  }
  // Its keys count the prefix, and start at the first row after it.
  Sequence SequenceOf(int64_t entry) const;
  int64_t PageOf(int64_t entry, int64_t index) const;
  // Refuses a page that an entry has keys in, and the cache lacks.
  void CheckPageTable() const;
};

}  // namespace opsnn
