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
HWY_INLINE I32 CorrectionOf(const QuantizedGroup<Dot>& group) {
  return Dot::kOffset != 0 ? Broadcast(&group.correction) : I32(0);
}

// Lane i joins the lanes of vector i.
template <bool kLargest, int kCount = kWordLanes>
HWY_INLINE I32 JoinAcrossLanes(const I32* vectors) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kCount > 1) {
    const I32 low = JoinAcrossLanes<kLargest, kCount / 2>(vectors);
    const I32 high = JoinAcrossLanes<kLargest, kCount / 2>(vectors + kCount / 2);
    const auto even = hn::ConcatEven(I32::Tag(), high.raw, low.raw);
    const auto odd = hn::ConcatOdd(I32::Tag(), high.raw, low.raw);
    return kLargest ? hn::Max(even, odd) : hn::Add(even, odd);
  }
#endif
  return *vectors;
}

constexpr int kGroupVectors = kGroupDepth / kWordLanes;

// Of up to kWordLanes groups. Infinity becomes NaN.
HWY_INLINE F32 ScalesOf(const std::byte* row, int64_t groups) {
  I32 tops[kWordLanes];
#pragma GCC unroll 1
  for (int g = 0; g < kWordLanes; ++g) {
    // As integers, magnitudes keep their order, and NaN is the largest.
    const std::byte* const group = row + Least(g, groups - 1) * kGroupDepth * kWordBytes;
    I32 top = BitCast<I32>(Abs(LoadVec<float>(group)));
#pragma GCC unroll 8
    for (int v = 1; v < kGroupVectors; ++v) {
      top = hn::Max(top.raw, BitCast<I32>(Abs(LoadVec<float>(group + v * kVectorBytes))).raw);
    }
    tops[g] = top;
  }
  const F32 largest = BitCast<F32>(JoinAcrossLanes<true>(tops));
  const F32 scales = largest / F32(127) + largest * F32(0);
  // A subnormal scale is coarse, and one that was rounded down would make codes beyond 127.
  const auto tiny = hn::And(F32(0) < largest, scales < F32(FLT_MIN));
  return scales + Select(tiny, F32(FLT_TRUE_MIN), F32(0));
}

// Returns a vector whose lanes add up to the sum of the codes.
template <class Dot>
HWY_INLINE I32 RoundGroup(const std::byte* group, F32 divisor, typename Dot::Code* to) {
  const hn::Rebind<typename Dot::Code, I32::Tag> narrow;
  const F32 shift(0x1.8p23F);  // Adding it leaves the nearest integer in the low bits.
  I32 total(0);
#pragma GCC unroll 4
  for (int v = 0; v < kGroupVectors; v += 2, group += 2 * kVectorBytes) {
    F32 x[2] = {LoadVec<float>(group), LoadVec<float>(group + kVectorBytes)};
    if constexpr (Dot::kParts == 2)
      hn::LoadInterleaved2(F32::Tag(), reinterpret_cast<const float*>(group), x[0].raw, x[1].raw);
#pragma GCC unroll 2
    for (int k = 0; k < 2; ++k) {
      const I32 codes = BitCast<I32>(x[k] / divisor + shift) - BitCast<I32>(shift);
      const int place = Dot::kParts == 2 ? (k * kGroupVectors + v) / 2 : v + k;
      hn::StoreU(hn::DemoteTo(narrow, codes.raw), narrow, to + place * kWordLanes);
      total = total + codes;
    }
  }
  return total;
}

template <class Dot>
void Quantize(const std::byte* row, const float* factors, int64_t groups, std::byte* to,
              int64_t pitch) {
  constexpr int64_t kGroupBytes = kGroupDepth * kWordBytes;
  alignas(64) std::byte scaled[kWordLanes * kGroupBytes];
  alignas(64) float scales[kWordLanes], divisors[kWordLanes];
  alignas(64) int32_t corrections[kWordLanes];
  I32 totals[kWordLanes];
  for (I32& total : totals) total = I32(0);
  for (int64_t first = 0; first < groups; first += kWordLanes) {
    const int64_t count = Least(kWordLanes, groups - first);
    const std::byte* from = row + first * kGroupBytes;
    if (factors != nullptr) {
      for (int64_t k = 0; k < count * kGroupDepth; k += kWordLanes) {
        const F32 factor = hn::LoadU(F32::Tag(), factors + first * kGroupDepth + k);
        StoreVec(LoadVec<float>(from + k * kWordBytes) * factor, scaled + k * kWordBytes);
      }
      from = scaled;
    }
    // Beside a scale of NaN, the codes mean nothing.
    const F32 each = ScalesOf(from, count);
    hn::Store(each.raw, F32::Tag(), scales);
    hn::Store(Select(F32(0) < each, each, F32(1)).raw, F32::Tag(), divisors);
    const auto group_at = [&](int64_t g) {
      return reinterpret_cast<QuantizedGroup<Dot>*>(to + (first + g) * pitch);
    };
#pragma GCC unroll 1
    for (int64_t g = 0; g < count; ++g) {
      const I32 total =
          RoundGroup<Dot>(from + g * kGroupBytes, F32(divisors[g]), group_at(g)->codes);
      if constexpr (Dot::kOffset != 0) totals[g] = total;
      group_at(g)->scale = scales[g];
    }
    if constexpr (Dot::kOffset == 0) continue;
    const I32 shares = ShiftLeft<Dot::kBits - 1>(I32(0) - JoinAcrossLanes<false>(totals));
    hn::Store(shares.raw, I32::Tag(), corrections);
#pragma GCC unroll 1
    for (int64_t g = 0; g < count; ++g) group_at(g)->correction = corrections[g];
  }
}

// Adds one group of a strip's products to its sums.
template <class Dot, int kRows, class Source>
HWY_INLINE void AddGroup(const QuantizedGroup<Dot>* rows, Source source, float* totals,
                         int64_t pitch) {
  constexpr int kVectors = Source::kVectors;
  I32 sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int t = 0; t < kRows * kVectors; ++t) {
    sums[t / kVectors][t % kVectors] = Dot::Begin(CorrectionOf(rows[t / kVectors]));
  }
#pragma GCC unroll 16
  for (int step = 0; step < Dot::kBits * Dot::kParts; ++step) {
    const int word = step / Dot::kParts, part = step % Dot::kParts;
    if (step % (Quad::kWords * Dot::kParts) == 0) source.LoadQuad(word / Quad::kWords);
    I32 operands[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) operands[v] = source.Operand(word, part, v);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      const I32 row = Broadcast(reinterpret_cast<const std::byte*>(rows[i].codes) +
                                (part * Dot::kBits + word) * kWordBytes);
      AddProducts<Dot>(sums[i], operands, row);
    }
  }
  F32 scales[kVectors];
  source.LoadScales(scales);
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
    const I32 share = CorrectionOf(rows[i]);
    const F32 row_scale(rows[i].scale);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* const at = totals + i * pitch + v * kWordLanes;
      const F32 sum = hn::ConvertTo(F32::Tag(), Dot::End(sums[i][v], share).raw);
      const F32 total = MulAdd(sum * scales[v], row_scale, F32(hn::LoadU(F32::Tag(), at)));
      hn::StoreU(total.raw, F32::Tag(), at);
    }
  }
}

// A strip of rows against a stretch of a panel.
struct Tile {
  const std::byte* left;
  int64_t rows, groups;
  float* sums;
  int64_t pitch;
};

// The three ways to multiply a tile. Each has a Run for each number of rows.

// Takes a group from each of several interleaved panels in turn, which lie `columns` apart.
template <class Dot>
struct PanelStreams {
  InterleavedSource<Dot> first;
  int64_t count, columns;

  template <int kRows>
  HWY_NOINLINE void Run(const Tile tile) const {
    const PanelStreams streams = *this;  // Stores could change the original.
#pragma GCC unroll 1
    for (int column = 0; column < kPanelColumns; column += first.kVectors * kWordLanes) {
      InterleavedSource<Dot> source = streams.first;
      source.MoveAcross(column);
      const auto* rows = reinterpret_cast<const QuantizedGroup<Dot>*>(tile.left);
      for (int64_t g = tile.groups; g > 0; --g, rows += kRows, source.NextGroup()) {
        InterleavedSource<Dot> stream = source;
        float* sums = tile.sums + column;
#pragma GCC unroll 1
        for (int64_t s = streams.count; s > 0; --s, stream.NextStream(), sums += streams.columns) {
          stream.Expect();
          AddGroup<Dot, kRows>(rows, stream, sums, tile.pitch);
        }
      }
    }
  }
};

// Columns that lie one after the other make a stream only if a lane keeps to them. So this takes
// one vector of columns that lie far apart.
template <class Dot>
struct LaneStreams {
  ColumnSource<Dot> first;

  template <int kRows>
  HWY_NOINLINE void Run(const Tile tile) const {
    // The lanes take turns to ask for their next line.
    constexpr int64_t kLines = (kWordLanes * ColumnSource<Dot>::kGroupBytes + 63) / 64;
    ColumnSource<Dot> source = first;
    alignas(64) float sums[kRows * kWordLanes];
    std::memcpy(sums, tile.sums, sizeof sums);
    const auto* rows = reinterpret_cast<const QuantizedGroup<Dot>*>(tile.left);
    for (int64_t g = 0; g < tile.groups; ++g, rows += kRows, source.NextGroup()) {
      const int64_t lane = g * kLines & (kWordLanes - 1);
#pragma GCC unroll 8
      for (int64_t k = 0; k < kLines; ++k)
        Prefetch(source.codes, (lane + k) * source.pitch + kStreamBytesAhead);
      AddGroup<Dot, kRows>(rows, source, sums, kWordLanes);
    }
    std::memcpy(tile.sums, sums, sizeof sums);
  }
};

// Multiplies operands that lie in L1, and prefetches the next panel meanwhile.
template <class Dot>
struct UnpackedPanel {
  UnpackedSource<Dot> first;
  const std::byte* codes;
  int64_t next, end;  // The bytes from `codes` that are still to be prefetched.

  template <int kRows>
  HWY_NOINLINE void Run(const Tile tile) {
    constexpr int64_t kShare = InterleavedSource<Dot>::kGroupBytes / 2;  // Two strips suffice.
    UnpackedPanel panel = *this;
#pragma GCC unroll 1
    for (int column = 0; column < kPanelColumns; column += first.kVectors * kWordLanes) {
      UnpackedSource<Dot> source = panel.first;
      source.MoveAcross(column);
      const auto* rows = reinterpret_cast<const QuantizedGroup<Dot>*>(tile.left);
      for (int64_t g = tile.groups; g > 0; --g, rows += kRows, source.NextGroup()) {
        if (panel.next < panel.end) {
          PrefetchRun<kShare>(panel.codes, panel.next);
          panel.next += kShare;
        }
        AddGroup<Dot, kRows>(rows, source, tile.sums + column, tile.pitch);
      }
    }
    next = panel.next;
  }
};

template <int kRows = kStripRows, class Way>
HWY_INLINE void MultiplyTile(const Tile& tile, Way& way) {
  if constexpr (kRows > 1) {
    if (tile.rows < kRows) return MultiplyTile<kRows - 1>(tile, way);
  }
  way.template Run<kRows>(tile);
}

HWY_INLINE int64_t EvenStretch(int64_t groups, int64_t most) {
  return groups <= most ? groups : (groups - 1) / ((groups - 1) / most + 1) + 1;
}

HWY_INLINE int64_t ScaleSize(const IntegerColumns& right) {
  return right.scale_dtype == kFloat32 ? 4 : 2;
}

template <class Dot>
HWY_INLINE InterleavedSource<Dot> InterleavedAt(const IntegerColumns& right, int64_t column,
                                                int64_t group, int64_t stream_columns = 0) {
  return {right.codes + column * right.code_bytes + group * InterleavedSource<Dot>::kGroupBytes,
          right.scales + column * right.scale_bytes + group * kPanelColumns * ScaleSize(right),
          right.scale_dtype,
          ScaleSize(right),
          stream_columns * right.code_bytes,
          stream_columns * right.scale_bytes};
}

// One vector of columns that lie `apart`, whose scales it leaves in `room`.
template <class Dot>
HWY_INLINE ColumnSource<Dot> ColumnsAt(const IntegerColumns& right, int64_t column, int64_t apart,
                                       int64_t group, int64_t groups, float* room) {
  const ColumnScales scales{right.scales + column * right.scale_bytes + group * ScaleSize(right),
                            right.scale_dtype, apart * right.scale_bytes};
  scales.Transpose(groups, 1.0F / Dot::kFactor, room);
  return {right.codes + column * right.code_bytes + group * ColumnSource<Dot>::kGroupBytes,
          apart * right.code_bytes, room};
}

template <class Dot>
HWY_INLINE void MultiplyPanelStreams(const IntegerBlock& block) {
  const int64_t apart = StreamColumns(block.columns);
  for (int64_t j = 0, count = kStreams; j < apart; j += kPanelColumns) {
    while (j + (count - 1) * apart >= block.columns) --count;
    const PanelStreams<Dot> streams{InterleavedAt<Dot>(block.right, j, 0, apart), count, apart};
    MultiplyTile({block.left, block.rows, block.groups, block.sums + j, block.pitch}, streams);
  }
}

template <class Dot>
HWY_INLINE void MultiplyLaneStreams(const IntegerBlock& block) {
  alignas(64) float scales[kStretchGroups * kPanelColumns];
  const IntegerColumns& right = block.right;
  const int64_t stretch = EvenStretch(block.groups, kStretchGroups);
  for (int64_t start = 0, apart = 0; start < block.columns; start += kWordLanes * apart) {
    // Streams that are whole pages apart would share a set of the cache.
    apart = (block.columns - start) / kWordLanes;
    if (apart * right.code_bytes % 4096 == 0 && apart % 2 == 0) --apart;
    for (int64_t j = start; j < start + apart; ++j) {
      for (int64_t at = 0; at < right.scale_bytes; at += 64) {
#pragma GCC unroll 4
        for (int lane = 0; lane < kWordLanes; ++lane)
          Prefetch(right.scales, (j + lane * apart + 2) * right.scale_bytes + at);
      }
      alignas(64) float sums[kStripRows][kWordLanes] = {};
      for (int64_t first = 0; first < block.groups; first += stretch) {
        const int64_t groups = Least(stretch, block.groups - first);
        const LaneStreams<Dot> streams{ColumnsAt<Dot>(right, j, apart, first, groups, scales)};
        const std::byte* const left = block.left + first * block.rows * sizeof(QuantizedGroup<Dot>);
        MultiplyTile({left, block.rows, groups, sums[0], kWordLanes}, streams);
      }
      for (int64_t i = 0; i < block.rows; ++i) {
#pragma GCC unroll 8
        for (int lane = 0; lane < kWordLanes; ++lane)
          block.sums[i * block.pitch + j + lane * apart] = sums[i][lane];
      }
    }
  }
}

template <class Dot>
HWY_INLINE void MultiplyUnpacked(const IntegerBlock& block) {
  constexpr int64_t kRoomBytes = 18 << 10, kMost = kRoomBytes / UnpackedSource<Dot>::kGroupBytes;
  alignas(64) std::byte room[kRoomBytes];
  alignas(64) float scales[kMost * kPanelColumns];
  const IntegerColumns& right = block.right;
  const int64_t stretch = EvenStretch(block.groups, kMost);
  for (int64_t j = 0; j < block.columns; j += kPanelColumns) {
    const int64_t next = j + kPanelColumns;
    const int64_t end = next < block.columns || block.continues ? next + kPanelColumns : next;
    UnpackedPanel<Dot> panel{
        {room, scales}, right.codes, next * right.code_bytes, end * right.code_bytes};
    for (int64_t at = next * right.scale_bytes; at < end * right.scale_bytes; at += 64) {
      Prefetch(right.scales, at);
    }
    for (int64_t first = 0; first < block.groups; first += stretch) {
      const int64_t groups = Least(stretch, block.groups - first);
#pragma GCC unroll 1
      for (int k = 0; k < kPanelColumns;) {
        UnpackedSource<Dot> to = panel.first;
        to.MoveAcross(k);
        if (right.interleaved) {
          InterleavedSource<Dot> from = InterleavedAt<Dot>(right, j, first);
          from.MoveAcross(k);
          k += Unpack(from, groups, to);
        } else {
          k += Unpack(ColumnsAt<Dot>(right, j + k, 1, first, groups, to.scales), groups, to);
        }
      }
      for (int64_t i = 0; i < block.rows; i += kStripRows) {
        const int64_t rows = Least(kStripRows, block.rows - i);
        const std::byte* const left =
            block.left + (i * block.groups + first * rows) * sizeof(QuantizedGroup<Dot>);
        MultiplyTile({left, rows, groups, block.sums + i * block.pitch + j, block.pitch}, panel);
      }
    }
  }
}

// A single strip waits for memory, and takes its operands straight from the weights. For more
// strips they are unpacked first, a stretch at a time.
template <class Dot>
void Multiply(const IntegerBlock& block) {
  if (block.rows > kStripRows) return MultiplyUnpacked<Dot>(block);
  block.right.interleaved ? MultiplyPanelStreams<Dot>(block) : MultiplyLaneStreams<Dot>(block);
}

template <class Dot>
constexpr IntegerKernel kKernel = {Dot::kName, sizeof(QuantizedGroup<Dot>), &Quantize<Dot>,
                                   &Multiply<Dot>};

}  // namespace

constinit const IntegerProductLoops kIntegerProductLoops = {
    {kKernel<PlainInt8>, kKernel<PlainInt4>}, {kKernel<DotInt8>, kKernel<DotInt4>}};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
