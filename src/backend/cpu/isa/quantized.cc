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

// Two vectors of scaled weights: neighbouring ones of int8, but the even and the odd ones of int4.
template <DType kDType>
HWY_INLINE void Decode(const std::byte* column, int64_t depth, F32 scale, F32 (&weights)[2]) {
  if constexpr (kDType == kInt8) {
    weights[0] = scale * ToFloat(LoadBytes(column + depth));
    weights[1] = scale * ToFloat(LoadBytes(column + depth + kWordLanes));
  } else {
    const I32 pairs = LoadBytes(column + (depth >> 1));
#if HWY_TARGET == HWY_AVX3
    // A permutation looks at four bits of each index, and so is a table of all the values.
    const __m512 table = _mm512_mul_ps(
        scale.raw.raw, _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1));
    weights[0] = F32::Raw{_mm512_maskz_permutexvar_ps(0xffff, pairs.raw.raw, table)};
    weights[1] = F32::Raw{_mm512_maskz_permutexvar_ps(0xffff, ShiftRight<4>(pairs).raw.raw, table)};
#else
    weights[0] = scale * ToFloat(ShiftRight<28>(ShiftLeft<28>(pairs)));
    weights[1] = scale * ToFloat(ShiftRight<4>(pairs));
#endif
  }
}

// Keeps to the scale of the depth that a loop has reached.
struct GroupCursor {
  int64_t group, left;
  int64_t scale_bytes = 0;

  HWY_INLINE void Step() {
    left -= kPairLanes;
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
    for (int64_t p = 0; p < from.depth; p += kPairLanes, cursor.Step()) {
      F32 weights[2];
      Decode<kDType>(from.data + j * from.column_bytes, p,
                     BroadcastWord(ScalesOf(from, j) + cursor.scale_bytes), weights);
      if constexpr (kDType == kInt4) {
        hn::StoreInterleaved2(weights[0].raw, weights[1].raw, F32::Tag(), to + p);
      } else {
        hn::StoreU(weights[0].raw, F32::Tag(), to + p);
        hn::StoreU(weights[1].raw, F32::Tag(), to + p + kWordLanes);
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
constexpr int kDotColumns = 4;

// Up to kRows rows against the columns from `column`. Columns past the last repeat it.
template <DType kDType, int kRows = kDotRows>
HWY_INLINE void AddDotTile(const GemmLeft& left, int64_t rows, const QuantizedColumns& right,
                           int64_t column, float* totals, int64_t pitch) {
  if constexpr (kRows > 1) {
    if (rows < kRows)
      return AddDotTile<kDType, kRows - 1>(left, rows, right, column, totals, pitch);
  }
  const std::byte *weights[kDotColumns], *scales[kDotColumns];
  F32 sums[kDotColumns][kRows];
#pragma GCC unroll 4
  for (int c = 0; c < kDotColumns; ++c) {
    const int64_t j = Least(column + c, right.columns - 1);
    weights[c] = right.data + j * right.column_bytes;
    scales[c] = ScalesOf(right, j);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) sums[c][i] = F32(0);
  }
  // The next columns are asked for in the order of memory, as fast as these are used up.
  constexpr int64_t kBytesPerStep = kDotColumns * kPairLanes / (kDType == kInt4 ? 2 : 1);
  int64_t ahead = kDotColumns * right.column_bytes;
  GroupCursor cursor{right.group, right.first_group};
  for (int64_t p = 0; p < right.depth; p += kPairLanes, ahead += kBytesPerStep, cursor.Step()) {
    Prefetch(weights[0], ahead);
    if (kBytesPerStep > 64) Prefetch(weights[0], ahead + 64);
#pragma GCC unroll 4
    for (int c = 0; c < kDotColumns; ++c) {
      F32 b[2];
      Decode<kDType>(weights[c], p, BroadcastWord(scales[c] + cursor.scale_bytes), b);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        const std::byte* a = left.data + (i * left.row_stride + p) * kWordBytes;
        sums[c][i] = MulAdd(LoadVec<float>(a + kVectorBytes), b[1],
                            MulAdd(LoadVec<float>(a), b[0], sums[c][i]));
      }
    }
  }
#pragma GCC unroll 4
  for (int c = 0; c < kDotColumns; ++c) {
    if (column + c >= right.columns) break;
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      totals[i * pitch + column + c] += hn::GetLane(hn::SumOfLanes(F32::Tag(), sums[c][i].raw));
    }
  }
}

void AddDots(const GemmLeft& left, int64_t rows, const QuantizedColumns& right, float* sums,
             int64_t pitch) {
  for (int64_t j = 0; j < right.columns; j += kDotColumns) {
    for (int64_t i = 0; i < rows; i += kDotRows) {
      const GemmLeft strip{left.data + i * left.row_stride * kWordBytes, left.row_stride};
      if (right.dtype == kInt8) {
        AddDotTile<kInt8>(strip, rows - i, right, j, sums + i * pitch, pitch);
      } else {
        AddDotTile<kInt4>(strip, rows - i, right, j, sums + i * pitch, pitch);
      }
    }
  }
}

}  // namespace

constinit const QuantizedLoops kQuantizedLoops = {&Expand, &ReorderForInt4, &AddDots};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
