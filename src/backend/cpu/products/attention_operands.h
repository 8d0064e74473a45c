// Attention's operands in a thread's scratch memory, where they have the type T.
#pragma once

#include <cstring>

#include "backend/cpu/convert.h"
#include "backend/cpu/products/attention_loops.h"
#include "backend/cpu/products/attention_task.h"
#include "math/element.h"

namespace opsnn::cpu {

template <class T>
inline constexpr DType kComputeDType = std::is_same_v<T, float> ? kFloat32 : kFloat64;

template <class T>
const AttentionLoopsIn<T>& AttentionLoopsOf(Isa isa) {
  if constexpr (std::is_same_v<T, float>) {
    return AttentionLoopsFor(isa).fp32;
  } else {
    return AttentionLoopsFor(isa).fp64;
  }
}

// The matrix of one head, from a block's first query on.
inline Matrix QueriesOf(const Heads& heads, const QueryBlock& block, int64_t head) {
  return heads.At(block.entry, head).From(block.sequence.queries.first + block.queries.first, 0);
}

// That of the block's key head, from one of its sequence's keys on.
inline Matrix KeysOf(const Heads& heads, const QueryBlock& block, int64_t key) {
  return heads.At(block.entry, block.key_head).From(block.sequence.keys.first + key, 0);
}

// Calls visit(keys) for each block of keys in `range` of which the window shows any.
void ForEachKeyBlock(const AttentionInputs& in, const AttentionTiling& tiling,
                     const QueryBlock& block, IndexRange range, const auto& visit) {
  const int64_t keys = block.sequence.keys.size(), step = tiling.block_keys;
  const IndexRange seen = in.WindowOf(block.entry)
                              .KeysOf(block.queries, block.sequence)
                              .Within(range.Within({0, keys}));
  if (seen.empty()) return;
  for (int64_t key = seen.first - seen.first % step; key < seen.end; key += step) {
    visit(IndexRange{key, std::min(key + step, keys)});
  }
}

// Calls visit(strip, its first row in the block) for each strip.
void ForEachStrip(const AttentionTiling& tiling, const QueryBlock& block, const auto& visit) {
  QueryBlock strip = block;
  for (int64_t query = block.queries.first; query < block.queries.end;) {
    strip.queries = {query, std::min(query + tiling.strip_queries, block.queries.end)};
    visit(strip, (query - block.queries.first) * block.heads.size());
    query = strip.queries.end;
  }
}

// A plain matrix. Its rows are an odd number of cache lines apart, and so fall into different sets.
template <class T>
struct ScratchRows {
  ScratchRows(const AttentionLoopsIn<T>& its_loops, int64_t rows, int64_t its_columns, Room& room)
      : loops(its_loops),
        columns(its_columns),
        pitch(RoundUp(columns, kLine) | kLine),
        data(room.Take<T>(rows * pitch)) {}

  T* At(int64_t row, int64_t column = 0) const { return data + row * pitch + column; }
  PanelMatrix<T> From(int64_t row, int64_t column = 0) const {
    return {At(row, column), pitch, loops.panel_columns};
  }
  Matrix AsMatrix(int64_t row, int64_t column = 0) const {
    return {reinterpret_cast<std::byte*>(At(row, column)), kComputeDType<T>, pitch, 1};
  }
  void Clear(int64_t row, int64_t rows) const { std::memset(At(row), 0, rows * pitch * sizeof(T)); }

  // Into the rows from `row` on.
  void Load(const Heads& from, const QueryBlock& block, int64_t row, T factor = 1) const {
    const int64_t heads = block.heads.size();
    for (int64_t h = 0; h < heads; ++h) {
      loops.load(QueriesOf(from, block, block.heads.first + h), block.queries.size(), columns,
                 factor, {At(row + h), heads * pitch, loops.panel_columns});
    }
  }

  // Row i is multiplied by factors[i * step].
  void Store(const Heads& to, const QueryBlock& block, const T* factors, int64_t step) const {
    const int64_t heads = block.heads.size();
    for (int64_t h = 0; h < heads; ++h) {
      loops.store(At(h), heads * pitch, factors + h * step, heads * step, block.queries.size(),
                  columns, QueriesOf(to, block, block.heads.first + h));
    }
  }

  static constexpr int64_t kLine = kCacheLine / sizeof(T);
  const AttentionLoopsIn<T>& loops;
  const int64_t columns, pitch;
  T* const data;
};

// A number for each row of a block, to and from a column of a tensor.
template <class T>
void LoadColumn(Isa isa, const Heads& from, const QueryBlock& block, T* to) {
  for (int64_t h = 0; h < block.heads.size(); ++h) {
    const Matrix column = QueriesOf(from, block, block.heads.first + h);
    Convert(LoopsFor(isa), {column.data, column.dtype, column.row_stride},
            {reinterpret_cast<std::byte*>(to + h), kComputeDType<T>, block.heads.size()},
            block.queries.size());
  }
}

template <class T>
void StoreColumn(Isa isa, const T* from, const Heads& to, const QueryBlock& block, int64_t j) {
  for (int64_t h = 0; h < block.heads.size(); ++h) {
    const Matrix column = QueriesOf(to, block, block.heads.first + h).From(0, j);
    Convert(LoopsFor(isa),
            {reinterpret_cast<const std::byte*>(from + h), kComputeDType<T>, block.heads.size()},
            {column.data, column.dtype, column.row_stride}, block.queries.size());
  }
}

// The first number of a matrix.
template <class T>
T LoadNumber(const Matrix& from) {
  return from.dtype == kComputeDType<T> ? LoadUnaligned<T>(from.data)
                                        : static_cast<T>(LoadElement(from.dtype, from.data));
}

template <class T>
void FillRow(T number, int64_t columns, const Matrix& to) {
  const int64_t step = to.column_stride * SizeOf(to.dtype);
  if (to.dtype == kComputeDType<T>) {
    for (int64_t j = 0; j < columns; ++j) StoreUnaligned(to.data + j * step, number);
  } else {
    for (int64_t j = 0; j < columns; ++j) StoreElement(to.dtype, to.data + j * step, number);
  }
}

// Calls visit(a row of the block, its row of `x`), where `x` is one of those statistics.
void ForEachStatistic(const SoftmaxStatistics& statistics, const Heads& x, const QueryBlock& block,
                      const auto& visit) {
  for (int64_t h = 0; h < block.heads.size(); ++h) {
    for (int64_t q = 0; q < block.queries.size(); ++q) {
      visit(q * block.heads.size() + h,
            statistics.RowOf(x, block.entry, block.heads.first + h, block.sequence.queries,
                             block.queries.first + q));
    }
  }
}

// A block of keys or of values, packed as the right operand of a product. It is packed only as far
// as a strip has asked, and is kept for as long as strips ask for the same block.
template <class T>
class PackedKeys {
 public:
  enum Order { kKeysByFeatures, kFeaturesByKeys };

  PackedKeys(const AttentionLoopsIn<T>& loops, const Heads& source, Order order, int64_t keys,
             int64_t features, Room& room)
      : loops_(loops), source_(source), order_(order), features_(features) {
    const int64_t width = loops.panel_columns;
    const auto [rows, columns] =
        order == kKeysByFeatures ? std::pair(keys, features) : std::pair(features, keys);
    // The spare row keeps the panels out of each other's cache sets.
    panel_stride_ = (rows | 1) * width;
    data_ = room.Take<T>(CeilDiv(columns, width) * panel_stride_);
  }

  // The keys `wanted` of a block, which count from its start and begin at a whole panel.
  PanelMatrix<T> Get(const QueryBlock& block, IndexRange keys, IndexRange wanted) {
    const Matrix source = KeysOf(source_, block, keys.first);
    if (source.data != held_ || keys.size() != held_keys_) ready_ = 0;
    held_ = source.data;
    held_keys_ = keys.size();
    if (ready_ < wanted.end) {
      const int64_t end = std::min((wanted.end + kStep - 1) & -kStep, keys.size());
      if (order_ == kKeysByFeatures) {
        loops_.load(source.From(ready_, 0), end - ready_, features_, 1, From(ready_));
      } else {
        loops_.load(source.From(ready_, 0).Transposed(), features_, end - ready_, 1, From(ready_));
      }
      ready_ = end;
    }
    return From(wanted.first);
  }

 private:
  static constexpr int64_t kStep = 64;  // A whole number of the widest panels.

  PanelMatrix<T> From(int64_t key) const {
    const int64_t width = loops_.panel_columns;
    const int64_t panel = key >> std::countr_zero(static_cast<uint64_t>(width));
    return {data_ + (order_ == kKeysByFeatures ? key * width : panel * panel_stride_), width,
            panel_stride_};
  }

  const AttentionLoopsIn<T>& loops_;
  const Heads& source_;
  const Order order_;
  const int64_t features_;
  int64_t panel_stride_;
  T* data_;
  const std::byte* held_ = nullptr;
  int64_t held_keys_ = 0, ready_ = 0;
};

}  // namespace opsnn::cpu
