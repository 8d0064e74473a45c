// The loops of quantized_loops.h.
#include <hwy/highway.h>

#include <cstring>

#include "backend/cpu/products/quantized_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/gemm_words.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

using I32 = Vec<int32_t>;

constexpr int64_t kPairLanes = int64_t{2} * kWordLanes;

HWY_INLINE I32 LoadBytes(const std::byte* from) {
  const hn::Rebind<int8_t, I32::Tag> bytes;
  return hn::PromoteTo(I32::Tag(), hn::LoadU(bytes, reinterpret_cast<const int8_t*>(from)));
}

HWY_INLINE F32 ToFloat(I32 x) { return hn::ConvertTo(F32::Tag(), x.raw); }

// Two vectors of weights: neighbouring ones of int8, but the even and the odd ones of int4.
template <DType kDType>
HWY_INLINE void Decode(const std::byte* column, int64_t depth, F32 (&weights)[2]) {
  if constexpr (kDType == kInt8) {
    weights[0] = ToFloat(LoadBytes(column + depth));
    weights[1] = ToFloat(LoadBytes(column + depth + kWordLanes));
  } else {
    const I32 pairs = LoadBytes(column + (depth >> 1));
    weights[0] = ToFloat(ShiftRight<28>(ShiftLeft<28>(pairs)));
    weights[1] = ToFloat(ShiftRight<4>(pairs));
  }
}

template <DType kDType>
HWY_INLINE void DecodeScaled(const std::byte* column, int64_t depth, F32 scale, F32 (&weights)[2]) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kDType == kInt4) {
    // A permutation looks at four bits of each index, and so is a table of all the values.
    const I32 pairs = LoadBytes(column + (depth >> 1));
    const __m512 table = _mm512_mul_ps(
        scale.raw.raw, _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1));
    weights[0] = F32::Raw{_mm512_maskz_permutexvar_ps(0xffff, pairs.raw.raw, table)};
    weights[1] = F32::Raw{_mm512_maskz_permutexvar_ps(0xffff, ShiftRight<4>(pairs).raw.raw, table)};
    return;
  }
#endif
  Decode<kDType>(column, depth, weights);
  weights[0] = scale * weights[0];
  weights[1] = scale * weights[1];
}

template <DType kDType>
HWY_INLINE void DecodeShifted(const std::byte* column, int64_t depth, F32 offset,
                              F32 (&weights)[2]) {
  Decode<kDType>(column, depth, weights);
  weights[0] = weights[0] + offset;
  weights[1] = weights[1] + offset;
}

template <DType kDType>
HWY_INLINE void StorePair(const F32 (&weights)[2], float* to) {
  if constexpr (kDType == kInt4) {
    hn::StoreInterleaved2(weights[0].raw, weights[1].raw, F32::Tag(), to);
  } else {
    hn::StoreU(weights[0].raw, F32::Tag(), to);
    hn::StoreU(weights[1].raw, F32::Tag(), to + kWordLanes);
  }
}

// Keeps to the scale of the depth that a loop has reached.
struct GroupCursor {
  int64_t group, left;
  int64_t scale_bytes = 0;

  HWY_INLINE void Step() {
    left -= kQuantizedStep;
    if (left > 0) return;
    left = group;
    scale_bytes += kWordBytes;
  }
};

HWY_INLINE const std::byte* ScalesOf(const QuantizedColumns& weights, int64_t column) {
  return weights.scales.data + column * weights.scales.row_stride * kWordBytes;
}

template <DType kDType>
HWY_INLINE void ExpandAs(const QuantizedColumns from, float* to, int64_t pitch) {
  for (int64_t j = 0; j < from.columns; ++j, to += pitch) {
    GroupCursor cursor{from.group, from.first_group};
    for (int64_t first = 0; first < from.depth; first += kQuantizedStep, cursor.Step()) {
      const std::byte* const scale_at = ScalesOf(from, j) + cursor.scale_bytes;
      const F32 scale = BroadcastWord(scale_at);
#pragma GCC unroll 4
      for (int64_t p = first; p < first + kQuantizedStep; p += kPairLanes) {
        F32 weights[2];
        if (from.offsets == nullptr) {
          DecodeScaled<kDType>(from.data + j * from.column_bytes, p, scale, weights);
        } else {
          const F32 offset = BroadcastWord(from.offsets + (scale_at - from.scales.data));
          DecodeShifted<kDType>(from.data + j * from.column_bytes, p, offset, weights);
          for (F32& weight : weights) weight = scale * weight;
        }
        StorePair<kDType>(weights, to + p);
      }
    }
  }
}

void Expand(const QuantizedColumns& from, float* to, int64_t pitch) {
  if (from.dtype == kInt8) return ExpandAs<kInt8>(from, to, pitch);
  ExpandAs<kInt4>(from, to, pitch);
}

void ReorderForInt4(std::byte* row, int64_t depth) {
  for (int64_t p = 0; p < depth; p += kPairLanes, row += 2 * kVectorBytes) {
    F32 even, odd;
    hn::LoadInterleaved2(F32::Tag(), reinterpret_cast<const float*>(row), even.raw, odd.raw);
    StoreVec(even, row);
    StoreVec(odd, row + kVectorBytes);
  }
}

constexpr int kDotRows = kVectorRegisters == 32 ? 4 : 2;

// Adds kQuantizedStep depths of a column. Where those take several vectors, it costs less to scale
// their sums than the weights.
template <DType kDType, bool kShifts, int kRows>
HWY_INLINE void AddStep(const GemmLeft& left, const std::byte* column, int64_t first, F32 scale,
                        F32 offset, F32 (&sums)[kRows]) {
  constexpr bool kScalesSums = kShifts || kPairLanes < kQuantizedStep;
  F32 terms[kRows];
#pragma GCC unroll 4
  for (int64_t p = 0; p < kQuantizedStep; p += kPairLanes) {
    F32 b[2];
    kShifts       ? DecodeShifted<kDType>(column, first + p, offset, b)
    : kScalesSums ? Decode<kDType>(column, first + p, b)
                  : DecodeScaled<kDType>(column, first + p, scale, b);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      const std::byte* a = left.data + (i * left.row_stride + first + p) * kWordBytes;
      const F32 head = kScalesSums && p == 0
                           ? LoadVec<float>(a) * b[0]
                           : MulAdd(LoadVec<float>(a), b[0], kScalesSums ? terms[i] : sums[i]);
      terms[i] = MulAdd(LoadVec<float>(a + kVectorBytes), b[1], head);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i)
    sums[i] = kScalesSums ? MulAdd(terms[i], scale, sums[i]) : terms[i];
}

// Up to kRows rows against one column of each run. A run that has ended repeats its last.
template <DType kDType, bool kShifts, int kRows = kDotRows>
HWY_INLINE void AddDotTile(const GemmLeft& left, int64_t rows, const QuantizedRuns& runs,
                           int64_t column, int64_t first_sum, int64_t pitch) {
  if constexpr (kRows > 1) {
    if (rows < kRows)
      return AddDotTile<kDType, kShifts, kRows - 1>(left, rows, runs, column, first_sum, pitch);
  }
  const std::byte *weights[kQuantizedRuns], *scales[kQuantizedRuns], *offsets[kQuantizedRuns];
  F32 sums[kQuantizedRuns][kRows];
#pragma GCC unroll 4
  for (int c = 0; c < kQuantizedRuns; ++c) {
    const QuantizedColumns& run = runs.each[runs.each[c].columns > 0 ? c : 0];
    const int64_t j = Least(column, run.columns - 1);
    weights[c] = run.data + j * run.column_bytes;
    scales[c] = ScalesOf(run, j);
    offsets[c] = kShifts ? run.offsets + (scales[c] - run.scales.data) : scales[c];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) sums[c][i] = F32(0);
  }
  constexpr int64_t kBytesAhead = 256;
  const QuantizedColumns& first = runs.each[0];
  GroupCursor cursor{first.group, first.first_group};
  for (int64_t p = 0; p < first.depth; p += kQuantizedStep, cursor.Step()) {
#pragma GCC unroll 4
    for (int c = 0; c < kQuantizedRuns; ++c) {
      Prefetch(weights[c], (kDType == kInt4 ? p >> 1 : p) + kBytesAhead);
      AddStep<kDType, kShifts>(left, weights[c], p, BroadcastWord(scales[c] + cursor.scale_bytes),
                               BroadcastWord(offsets[c] + cursor.scale_bytes), sums[c]);
    }
  }
#pragma GCC unroll 4
  for (int c = 0; c < kQuantizedRuns; ++c) {
    if (column >= runs.each[c].columns) break;
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      runs.sums[c][first_sum + i * pitch + column] +=
          hn::GetLane(hn::SumOfLanes(F32::Tag(), sums[c][i].raw));
    }
  }
}

template <DType kDType, bool kShifts>
HWY_NOINLINE void AddDotsAs(const GemmLeft& left, int64_t rows, const QuantizedRuns& runs,
                            int64_t pitch) {
  for (int64_t j = 0; j < runs.each[0].columns; ++j) {
    for (int64_t i = 0; i < rows; i += kDotRows) {
      const GemmLeft strip{left.data + i * left.row_stride * kWordBytes, left.row_stride};
      AddDotTile<kDType, kShifts>(strip, rows - i, runs, j, i * pitch, pitch);
    }
  }
}

void AddDots(const GemmLeft& left, int64_t rows, const QuantizedRuns& runs, int64_t pitch) {
  const bool is_int8 = runs.each[0].dtype == kInt8;
  const auto add = runs.each[0].offsets != nullptr
                       ? (is_int8 ? &AddDotsAs<kInt8, true> : &AddDotsAs<kInt4, true>)
                       : (is_int8 ? &AddDotsAs<kInt8, false> : &AddDotsAs<kInt4, false>);
  add(left, rows, runs, pitch);
}

// The rest is for weights whose rows are contiguous. A lane then stays with one column.

constexpr int64_t kRowsAtOnce = 8;

// Two vectors of columns, in up to kRowsAtOnce rows. A ragged end is copied, to be read whole.
template <DType kDType>
struct ColumnPair {
  static constexpr int64_t kPerByte = kDType == kInt4 ? 2 : 1;
  using Room = std::byte[kRowsAtOnce][kPairLanes];

  HWY_INLINE ColumnPair(const QuantizedRows& w, int64_t row, int64_t rows, int64_t column,
                        Room& room)
      : data(w.data + row * w.row_bytes + column / kPerByte), row_bytes(w.row_bytes) {
    if (column + kPairLanes > w.columns) [[unlikely]] {
      std::memset(room, 0, sizeof room);
      const int64_t bytes = (w.columns - column + kPerByte - 1) / kPerByte;
      for (int64_t p = 0; p < rows; ++p) std::memcpy(room[p], data + p * row_bytes, bytes);
      data = room[0];
      row_bytes = kPairLanes;
    }
    for (int v = 0; v < 2; ++v) {
      const int64_t at = column + v * kWordLanes;
      scales[v] = hn::LoadU(F32::Tag(), w.scales + at);
      offsets[v] = w.offsets != nullptr ? F32(hn::LoadU(F32::Tag(), w.offsets + at)) : F32(0);
    }
  }

  template <bool kShifts>
  HWY_INLINE void Row(int64_t p, F32 (&weights)[2]) const {
    Decode<kDType>(data + p * row_bytes, 0, weights);
    for (int v = 0; v < 2 && kShifts; ++v) weights[v] = weights[v] + offsets[v];
  }

  const std::byte* data;
  int64_t row_bytes;
  F32 scales[2], offsets[2];
};

// Once for each cache line, asks for the rows that come next.
template <DType kDType>
HWY_INLINE void ExpectRows(const QuantizedRows& w, int64_t row, int64_t column) {
  const int64_t byte = column / ColumnPair<kDType>::kPerByte;
  if (byte % 64 != 0) return;
#pragma GCC unroll 8
  for (int64_t p = 0; p < kRowsAtOnce; ++p)
    Prefetch(w.data, (row + kRowsAtOnce + p) * w.row_bytes + byte);
}

template <DType kDType>
HWY_INLINE void ExpandRowsAs(const QuantizedRows w, float* to, int64_t width,
                             int64_t panel_stride) {
  typename ColumnPair<kDType>::Room room;
  for (int64_t first = 0; first < w.depth; first += kRowsAtOnce) {
    const int64_t rows = Least(kRowsAtOnce, w.depth - first);
    float* panel = to + first * width;
    for (int64_t start = 0; start < w.columns; start += width, panel += panel_stride) {
      for (int64_t j = 0; j < Least(width, w.columns - start); j += kPairLanes) {
        ExpectRows<kDType>(w, first, start + j);
        const ColumnPair<kDType> pair(w, first, rows, start + j, room);
        for (int64_t p = 0; p < rows; ++p) {
          F32 weights[2];
          pair.template Row<true>(p, weights);
          for (int v = 0; v < 2; ++v) weights[v] = weights[v] * pair.scales[v];
          StorePair<kDType>(weights, panel + p * width + j);
        }
      }
    }
  }
}

void ExpandRows(const QuantizedRows& from, float* to, int64_t width, int64_t panel_stride) {
  if (from.dtype == kInt8) return ExpandRowsAs<kInt8>(from, to, width, panel_stride);
  ExpandRowsAs<kInt4>(from, to, width, panel_stride);
}

// Up to kRowsAtOnce depths, whose sum is scaled once.
template <DType kDType, bool kShifts, int kRows>
HWY_INLINE void AddRowTile(const GemmLeft& left, const ColumnPair<kDType>& pair, int64_t depth,
                           float* sums, int64_t pitch) {
  F32 terms[kRows][2];
  for (auto& row : terms) row[0] = row[1] = F32(0);
#pragma GCC unroll 4
  for (int64_t p = 0; p < depth; ++p) {
    F32 weights[2];
    pair.template Row<kShifts>(p, weights);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      const F32 x = BroadcastWord(left.data + (i * left.row_stride + p) * kWordBytes);
      for (int v = 0; v < 2; ++v) terms[i][v] = MulAdd(x, weights[v], terms[i][v]);
    }
  }
#pragma GCC unroll 8
  for (int k = 0; k < 2 * kRows; ++k) {
    float* const at = sums + k / 2 * pitch + k % 2 * kWordLanes;
    const F32 sum = MulAdd(terms[k / 2][k % 2], pair.scales[k % 2], F32(hn::LoadU(F32::Tag(), at)));
    hn::StoreU(sum.raw, F32::Tag(), at);
  }
}

template <DType kDType, bool kShifts, int kRows>
HWY_NOINLINE void AddRowStrip(const GemmLeft left, const QuantizedRows& right, int64_t first,
                              float* sums, int64_t pitch) {
  const QuantizedRows w = right;
  typename ColumnPair<kDType>::Room room;
  const int64_t depth = Least(kRowsAtOnce, w.depth - first);
  for (int64_t j = 0; j < w.columns; j += kPairLanes) {
    ExpectRows<kDType>(w, first, j);
    const ColumnPair<kDType> pair(w, first, depth, j, room);
    if (kRows == 1 && depth == kRowsAtOnce) {
      AddRowTile<kDType, kShifts, kRows>(left, pair, kRowsAtOnce, sums + j, pitch);
    } else {
      AddRowTile<kDType, kShifts, kRows>(left, pair, depth, sums + j, pitch);
    }
  }
}

template <DType kDType>
HWY_INLINE void AddRowsAs(const GemmLeft& left, int64_t rows, const QuantizedRows& w, float* sums,
                          int64_t pitch) {
  for (int64_t p = 0; p < w.depth; p += kRowsAtOnce) {
    for (int64_t i = 0, height = 0; i < rows; i += height) {
      height = rows - i >= 4 ? 4 : Least(rows - i, 2);
      // Only a single row is short enough of time to gain from leaving out an offset of 0.
      const auto add = height == 4            ? &AddRowStrip<kDType, true, 4>
                       : height == 2          ? &AddRowStrip<kDType, true, 2>
                       : w.offsets != nullptr ? &AddRowStrip<kDType, true, 1>
                                              : &AddRowStrip<kDType, false, 1>;
      add({left.data + (i * left.row_stride + p) * kWordBytes, left.row_stride}, w, p,
          sums + i * pitch, pitch);
    }
  }
}

void AddRows(const GemmLeft& left, int64_t rows, const QuantizedRows& right, float* sums,
             int64_t pitch) {
  if (right.dtype == kInt8) return AddRowsAs<kInt8>(left, rows, right, sums, pitch);
  AddRowsAs<kInt4>(left, rows, right, sums, pitch);
}

void RestoreOrder(std::byte* row, int64_t columns) {
  for (int64_t j = 0; j < columns; j += kPairLanes, row += 2 * kVectorBytes) {
    const F32 pair[2] = {LoadVec<float>(row), LoadVec<float>(row + kVectorBytes)};
    StorePair<kInt4>(pair, reinterpret_cast<float*>(row));
  }
}

}  // namespace

constinit const QuantizedLoops kQuantizedLoops = {&Expand,     &ReorderForInt4, &AddDots,
                                                  &ExpandRows, &AddRows,        &RestoreOrder};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
