// The loops of integer_product_loops.h.
#include <hwy/highway.h>

#include <cfloat>
#include <cstring>

#include "backend/cpu/products/gemm_loops.h"
#include "backend/cpu/products/integer_product_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/integer_panels.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

template <class Dot>
struct QuantizedGroup {
  typename Dot::Code codes[kGroupDepth];
  float scale;
  int32_t correction;  // What the offset of the weights adds to a sum, negated.
};

HWY_INLINE I32 Broadcast(const void* word) {
  int32_t bits;
  std::memcpy(&bits, word, sizeof bits);
  return I32(bits);
}

template <class Dot>
void Quantize(const std::byte* row, int64_t groups, std::byte* to, int64_t pitch) {
  constexpr int kVectors = kGroupDepth / kWordLanes;
  const hn::Rebind<typename Dot::Code, I32::Tag> narrow;
  for (; groups > 0; --groups, row += kGroupDepth * kWordBytes, to += pitch) {
    F32 x[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors / 2; ++v) {
      const std::byte* const pair = row + 2 * v * kVectorBytes;
      if constexpr (Dot::kParts == 2) {
        hn::LoadInterleaved2(F32::Tag(), reinterpret_cast<const float*>(pair), x[v].raw,
                             x[kVectors / 2 + v].raw);
      } else {
        x[2 * v] = LoadVec<float>(pair);
        x[2 * v + 1] = LoadVec<float>(pair + kVectorBytes);
      }
    }
    // As integers, magnitudes keep their order, and NaN is the largest.
    I32 top(0);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) top = hn::Max(top.raw, BitCast<I32>(Abs(x[v])).raw);
    const F32 largest = BitCast<F32>(I32(hn::MaxOfLanes(I32::Tag(), top.raw)));
    // A subnormal scale is coarse, and one that was rounded down would make codes beyond 127. An
    // infinite one becomes NaN.
    F32 scale = largest / F32(127) + (largest - largest);
    const auto tiny = hn::And(F32(0) < largest, scale < F32(FLT_MIN));
    scale = scale + Select(tiny, F32(FLT_TRUE_MIN), F32(0));
    const auto usable = F32(0) < scale;

    auto& group = *reinterpret_cast<QuantizedGroup<Dot>*>(to);
    I32 total(0);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
      const F32 shift(0x1.8p23F), rounded = Select(usable, x[v] / scale + shift, shift);
      const I32 codes = BitCast<I32>(rounded) - BitCast<I32>(shift);
      hn::StoreU(hn::DemoteTo(narrow, codes.raw), narrow, group.codes + v * kWordLanes);
      total = total + codes;
    }
    group.scale = hn::GetLane(scale.raw);
    group.correction = -Dot::kOffset * hn::GetLane(hn::SumOfLanes(I32::Tag(), total.raw));
  }
}

// The codes that are to be prefetched while a panel is multiplied, as offsets from its start.
struct Upcoming {
  const std::byte* panel;
  int64_t next, end;

  template <int64_t kBytes>
  HWY_INLINE void Fetch() {
    if (next >= end) return;
#pragma GCC unroll 8
    for (int64_t line = 0; line < kBytes; line += 64) Prefetch(panel, next + line);
    next += kBytes;
  }
};

// A strip of rows against a stretch of a panel.
struct Tile {
  const std::byte* left;
  int64_t groups;
  const float* scales;
  float* sums;
  int64_t pitch;
  bool continues;  // Whether the sums hold those of earlier groups.
};

template <class Dot, int kRows, class Source>
HWY_INLINE void SumGroup(const QuantizedGroup<Dot>* rows, Source& source,
                         I32 (&sums)[kRows][Source::kVectors]) {
  constexpr int kVectors = Source::kVectors;
#pragma GCC unroll 16
  for (int t = 0; t < kRows * kVectors; ++t) {
    sums[t / kVectors][t % kVectors] = Dot::Begin(Broadcast(&rows[t / kVectors].correction));
  }
#pragma GCC unroll 16
  for (int step = 0; step < Dot::kBits * Dot::kParts; ++step) {
    const int word = step / Dot::kParts, part = step % Dot::kParts;
    if (step % (Quad::kWords * Dot::kParts) == 0) source.Load();
    I32 operands[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) operands[v] = source.Operand(word % Quad::kWords, part, v);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      const I32 row = Broadcast(reinterpret_cast<const std::byte*>(rows[i].codes) +
                                (part * Dot::kBits + word) * kWordBytes);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[i][v] = Dot::Add(sums[i][v], operands[v], row);
    }
    if ((step + 1) % (Quad::kWords * Dot::kParts) == 0) source.NextQuad();
  }
}

template <class Dot, int kRows, class Source>
HWY_NOINLINE void MultiplyTile(const Tile& given, const Source& panel, Upcoming& shared_upcoming) {
  constexpr int kVectors = Source::kVectors;
  const Tile tile = given;
  Upcoming upcoming = shared_upcoming;
#pragma GCC unroll 1
  for (int column = 0; column < kPanelColumns; column += kVectors * kWordLanes) {
    const auto place = [&](int t) {
      return tile.sums + t / kVectors * tile.pitch + column + t % kVectors * kWordLanes;
    };
    F32 totals[kRows * kVectors];
#pragma GCC unroll 16
    for (int t = 0; t < kRows * kVectors; ++t) {
      totals[t] = tile.continues ? F32(hn::LoadU(F32::Tag(), place(t))) : F32(0);
    }
    Source source = panel.FromColumn(column);
    const auto* rows = reinterpret_cast<const QuantizedGroup<Dot>*>(tile.left);
    const float* scales = tile.scales + column;
    for (int64_t g = tile.groups; g > 0; --g, rows += kRows, scales += kPanelColumns) {
      upcoming.Fetch<Source::kFetchedColumns * Dot::kBits * kWordBytes>();
      I32 sums[kRows][kVectors];
      SumGroup<Dot>(rows, source, sums);
#pragma GCC unroll 16
      for (int t = 0; t < kRows * kVectors; ++t) {
        const int i = t / kVectors, v = t % kVectors;
        const I32 sum = Dot::End(sums[i][v], Broadcast(&rows[i].correction));
        const F32 scale = hn::Load(F32::Tag(), scales + v * kWordLanes);
        totals[t] =
            MulAdd(F32(hn::ConvertTo(F32::Tag(), sum.raw)) * scale, F32(rows[i].scale), totals[t]);
      }
    }
#pragma GCC unroll 16
    for (int t = 0; t < kRows * kVectors; ++t) hn::StoreU(totals[t].raw, F32::Tag(), place(t));
  }
  shared_upcoming.next = upcoming.next;
}

template <class Dot, int kRows = kStripRows, class Source>
HWY_INLINE void MultiplyStrip(int64_t rows, const Tile& tile, const Source& panel,
                              Upcoming& upcoming) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return MultiplyStrip<Dot, kRows - 1>(rows, tile, panel, upcoming);
  }
  MultiplyTile<Dot, kRows>(tile, panel, upcoming);
}

// One strip takes its operands straight from the weights. For more they are unpacked first, a
// stretch at a time, which then stays in L1.
template <class Dot>
void Multiply(const IntegerBlock& block) {
  constexpr int64_t kUnpackedBytes = 18 << 10, kCodeBytes = Dot::kBits * kWordBytes;
  const IntegerColumns& right = block.right;
  const bool unpacks = block.rows > kStripRows;
  const int64_t most =
      unpacks ? kUnpackedBytes / UnpackedSource<Dot>::kGroupBytes : PanelScales::kMostGroups;
  const int64_t stretches = (block.groups + most - 1) / most;
  const int64_t stretch = (block.groups + stretches - 1) / stretches;
  const int64_t panel_bytes = kPanelColumns * right.code_bytes;
  const int64_t lead = right.interleaved && !unpacks ? kCodeBytesAhead : panel_bytes;
  alignas(64) std::byte room[kUnpackedBytes];
  const UnpackedSource<Dot> unpacked{room};
  PanelScales scales;

  for (int64_t next = 0; next < block.columns; next += kPanelColumns) {
    const int64_t j = right.interleaved ? next : Least(next, block.columns - kPanelColumns);
    IntegerColumns panel = right;
    panel.codes += j * right.code_bytes;
    panel.scales += j * right.scale_bytes;
    const int64_t remaining = block.columns + block.later_columns - j;
    Upcoming upcoming{panel.codes, lead, Least(lead + panel_bytes, remaining * right.code_bytes)};
    const int64_t scales_end = Least(2 * kPanelColumns, remaining) * right.scale_bytes;
    for (int64_t at = kPanelColumns * right.scale_bytes; at < scales_end; at += 64) {
      Prefetch(panel.scales, at);
    }

    for (int64_t first = 0; first < block.groups; first += stretch) {
      const int64_t groups = Least(stretch, block.groups - first);
      scales.Load(panel, first, groups, 1.0F / Dot::kFactor);
      const InterleavedSource<Dot> interleaved{panel.codes + first * kPanelColumns * kCodeBytes};
      const ColumnSource<Dot> columns{panel.codes + first * kCodeBytes, right.code_bytes};
      if (unpacks) {
        right.interleaved ? Unpack(interleaved, groups, unpacked)
                          : Unpack(columns, groups, unpacked);
      }
      for (int64_t i = 0; i < block.rows; i += kStripRows) {
        const int64_t rows = Least(kStripRows, block.rows - i);
        const Tile tile{
            block.left + (i * block.groups + first * rows) * sizeof(QuantizedGroup<Dot>),
            groups,
            scales.data(),
            block.sums + i * block.pitch + j,
            block.pitch,
            first > 0};
        if (unpacks) {
          MultiplyStrip<Dot>(rows, tile, unpacked, upcoming);
        } else if (right.interleaved) {
          MultiplyStrip<Dot>(rows, tile, interleaved, upcoming);
        } else {
          MultiplyStrip<Dot>(rows, tile, columns, upcoming);
        }
      }
    }
  }
}

template <class Dot>
constexpr IntegerKernel kKernel = {Dot::kName, sizeof(QuantizedGroup<Dot>), &Quantize<Dot>,
                                   &Multiply<Dot>};

}  // namespace

constinit const IntegerProductLoops kIntegerProductLoops = {
    {kKernel<PlainInt8>, kKernel<PlainInt4>}, {kKernel<DotInt8>, kKernel<DotInt4>}};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
