// The vector loops of attention. They compute in T, which is float or double, on scratch memory in
// which a row may be used up to a whole vector.
#pragma once

#include <cstdint>

#include "backend/cpu/per_isa.h"
#include "engine/attention.h"

namespace opsnn::cpu {

// Element (i, j) lies j / w * panel_stride + i * pitch + j % w on, where w is the loops'
// panel_columns. With a panel_stride of w, that is a plain matrix.
template <class T>
struct PanelMatrix {
  T* data;
  int64_t pitch, panel_stride;
};

// out(i, j) = the sum over p of left(i, p) * right(p, j), in the order of p.
template <class T>
struct TileProduct {
  int64_t rows, columns, depth;
  const T* left;
  int64_t left_row_stride, left_depth_stride;
  PanelMatrix<T> right;
  T* out;
  int64_t out_pitch;
  bool accumulates;  // The sum is added to what `out` holds.
};

// A product of a few rows with `count` keys or values, which are read where they lie, for each of
// some heads. A key's features are a whole number of vectors, and contiguous across all the heads.
struct InPlaceProduct {
  int64_t heads, rows, count, features;
  int64_t head_step;  // Of `left` and of `out`.
  const float* left;
  int64_t left_pitch;
  Matrix keys;
  float* out;
  int64_t out_pitch;
  Matrix next;  // What the next product will read. It is only prefetched, and need not exist.
};

// How a query's products with the keys become its scores.
template <class T>
struct ScoreRule {
  const T* bias;    // Null for none.
  IndexRange seen;  // The other columns are hidden.
};

// The products of some queries with some keys. The columns start at a whole vector.
template <class T>
struct ScoreTile {
  T* data;
  int64_t pitch, rows;
  IndexRange columns;
  const ScoreRule<T>* rules;  // For each row.
};

// The softmax of each row, over the keys so far.
template <class T>
struct RunningSoftmax {
  T* highest;
  T* total;  // Of exp(score - highest).
  T* sums;   // Of the values, each times exp(score - highest).
  int64_t pitch, features;
};

template <class T>
struct AttentionLoopsIn {
  int64_t lanes, panel_columns;

  // The matrices have any floating-point dtype that T holds, and any strides. Loads fill a last
  // vector up with zeros.
  void (*load)(const Matrix& from, int64_t rows, int64_t columns, T factor, PanelMatrix<T> to);
  // Row i is multiplied by factors[i * factor_stride].
  void (*store)(const T* from, int64_t pitch, const T* factors, int64_t factor_stride, int64_t rows,
                int64_t columns, const Matrix& to);

  void (*multiply)(const TileProduct<T>& product);
  // Of each row of `a` with the same row of `b`.
  void (*dots)(const T* a, const T* b, int64_t pitch, int64_t rows, int64_t columns, T* out);

  // Makes a row of biases -inf where its byte of the mask hides. Elsewhere it becomes 0 if `fresh`.
  void (*apply_mask)(const std::byte* mask, int64_t stride, bool nonzero_hides, bool fresh,
                     int64_t count, T* biases);
  // Leaves out the vectors at either end in which the biases of all rows are -inf.
  IndexRange (*trim)(const T* biases, int64_t pitch, int64_t rows, IndexRange columns);

  // Turns the tile into exp(score - highest), and rescales the sums so far to go with that.
  void (*weigh)(const ScoreTile<T>& tile, const RunningSoftmax<T>& softmax);
  // factors = factor / total, and log_sums = highest + log(total); both are 0 where the total is.
  void (*conclude)(const RunningSoftmax<T>& softmax, int64_t rows, T factor, T* factors,
                   T* log_sums);
  // Turns the tile into weights, exp(score - shift), and `slopes`, which has the same layout, into
  // weight * (slope - mean_slope). Each row has its own shift and mean slope.
  void (*differentiate)(const ScoreTile<T>& tile, const T* shifts, const T* mean_slopes, T* slopes);
  // Makes an element 0 where its draw is below the threshold.
  void (*drop)(const uint16_t* draws, uint32_t threshold, int64_t count, T* row);
  // Likewise where its bit is 0. The bits of a word count from the lowest.
  void (*drop_by_bits)(const uint16_t* bits, int64_t count, T* row);
};

struct AttentionLoops {
  AttentionLoopsIn<float> fp32;
  AttentionLoopsIn<double> fp64;
  void (*dot_keys)(const InPlaceProduct& product);    // out = left @ keys.T
  void (*add_values)(const InPlaceProduct& product);  // out += left @ keys
  // Row i of `sums` gains factors[i] times that of `terms`, or becomes that if it is `fresh`.
  void (*add_rows)(const Matrix& terms, const float* factors, bool fresh, int64_t rows,
                   int64_t columns, float* sums, int64_t pitch);
};
OPSNN_PER_ISA(AttentionLoops, kAttentionLoops, AttentionLoopsFor)

}  // namespace opsnn::cpu
