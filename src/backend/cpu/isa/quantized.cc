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
      const F32 scale = BroadcastWord(ScalesOf(from, j) + cursor.scale_bytes);
#pragma GCC unroll 4
      for (int64_t p = first; p < first + kQuantizedStep; p += kPairLanes) {
        F32 weights[2];
        DecodeScaled<kDType>(from.data + j * from.column_bytes, p, scale, weights);
        if constexpr (kDType == kInt4) {
          hn::StoreInterleaved2(weights[0].raw, weights[1].raw, F32::Tag(), to + p);
        } else {
          hn::StoreU(weights[0].raw, F32::Tag(), to + p);
          hn::StoreU(weights[1].raw, F32::Tag(), to + p + kWordLanes);
        }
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
template <DType kDType, int kRows>
HWY_INLINE void AddStep(const GemmLeft& left, const std::byte* column, int64_t first, F32 scale,
                        F32 (&sums)[kRows]) {
  constexpr bool kScalesSums = kPairLanes < kQuantizedStep;
  F32 terms[kRows];
#pragma GCC unroll 4
  for (int64_t p = 0; p < kQuantizedStep; p += kPairLanes) {
    F32 b[2];
    kScalesSums ? Decode<kDType>(column, first + p, b)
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
template <DType kDType, int kRows = kDotRows>
HWY_INLINE void AddDotTile(const GemmLeft& left, int64_t rows, const QuantizedRuns& runs,
                           int64_t column, int64_t first_sum, int64_t pitch) {
  if constexpr (kRows > 1) {
    if (rows < kRows)
      return AddDotTile<kDType, kRows - 1>(left, rows, runs, column, first_sum, pitch);
  }
  const std::byte *weights[kQuantizedRuns], *scales[kQuantizedRuns];
  F32 sums[kQuantizedRuns][kRows];
#pragma GCC unroll 4
  for (int c = 0; c < kQuantizedRuns; ++c) {
    const QuantizedColumns& run = runs.each[runs.each[c].columns > 0 ? c : 0];
    const int64_t j = Least(column, run.columns - 1);
    weights[c] = run.data + j * run.column_bytes;
    scales[c] = ScalesOf(run, j);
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
      AddStep<kDType>(left, weights[c], p, BroadcastWord(scales[c] + cursor.scale_bytes), sums[c]);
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

void AddDots(const GemmLeft& left, int64_t rows, const QuantizedRuns& runs, int64_t pitch) {
  for (int64_t j = 0; j < runs.each[0].columns; ++j) {
    for (int64_t i = 0; i < rows; i += kDotRows) {
      const GemmLeft strip{left.data + i * left.row_stride * kWordBytes, left.row_stride};
      if (runs.each[0].dtype == kInt8) {
        AddDotTile<kInt8>(strip, rows - i, runs, j, i * pitch, pitch);
      } else {
        AddDotTile<kInt4>(strip, rows - i, runs, j, i * pitch, pitch);
      }
    }
  }
}

}  // namespace

constinit const QuantizedLoops kQuantizedLoops = {&Expand, &ReorderForInt4, &AddDots};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
