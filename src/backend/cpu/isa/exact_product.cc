// The loops of exact_loops.h.
#include <hwy/highway.h>

#include <cstring>

#include "backend/cpu/products/exact_loops.h"
#include "backend/cpu/products/gemm_loops.h"
#include "backend/cpu/products/integer_product_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/integer_panels.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

constexpr int64_t kExactPanelColumns = 2 * kWordLanes;
constexpr int64_t kExactPanelWordBytes = kExactPanelColumns * kWordBytes;

// A step of depths becomes the words of its even depths, and then those of its odd ones. This is
// where, in a line of words, the even word of the four depths from `depth` lies.
HWY_INLINE int64_t ByteOfWord(int64_t depth) { return depth + (depth & -kExactDepthStep); }

HWY_INLINE I32 Joined(I32 low, I32 high) { return (low & I32(0xffff)) | ShiftLeft<16>(high); }

// Of words of four int8: the even ones as int16, or the odd ones.
HWY_INLINE I32 Halfwords(I32 bytes, int part) {
#if HWY_TARGET == HWY_SCALAR
  if (part == 0) bytes = ShiftLeft<8>(bytes);
  return Joined(ShiftRight<24>(ShiftLeft<16>(bytes)), ShiftRight<24>(bytes));
#else
  const auto pairs = BitCast<Vec<int16_t> >(bytes);
  return BitCast<I32>(ShiftRight<8>(part == 0 ? ShiftLeft<8>(pairs) : pairs));
#endif
}

// The words of a vector of columns, from two rows of int8.
HWY_INLINE I32 WordsAcross(const std::byte* low, const std::byte* high) {
  const hn::Rebind<int8_t, I32::Tag> bytes;
  return Joined(hn::PromoteTo(I32::Tag(), hn::LoadU(bytes, reinterpret_cast<const int8_t*>(low))),
                hn::PromoteTo(I32::Tag(), hn::LoadU(bytes, reinterpret_cast<const int8_t*>(high))));
}

HWY_INLINE I32 AddWordProducts(I32 sum, I32 a, I32 b) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  auto lanes = HalfwordDot::Sum(sum.raw.raw, HalfwordDot::Multiply(a, b));
  asm("" : "+v"(lanes));  // Or the compiler would regroup the additions, and spill their terms.
  return I32::Raw{lanes};
#elif defined(__aarch64__) && HWY_TARGET != HWY_SCALAR
  const int16x8_t x = vreinterpretq_s16_s32(a.raw.raw), y = vreinterpretq_s16_s32(b.raw.raw);
  return sum + I32(I32::Raw(
                   vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y))));
#else
  return sum + ShiftRight<16>(ShiftLeft<16>(a)) * ShiftRight<16>(ShiftLeft<16>(b)) +
         ShiftRight<16>(a) * ShiftRight<16>(b);
#endif
}

void SplitLeft(CodeLines from, int64_t rows, int64_t depth, std::byte* to, int64_t pitch) {
  for (int64_t i = 0; i < rows; ++i, from.data += from.pitch, to += pitch) {
    for (int64_t p = 0; p < depth; p += kVectorBytes) {
      const I32 bytes = LoadVec<int32_t>(from.data + p);
      StoreVec(Halfwords(bytes, 0), to + ByteOfWord(p));
      StoreVec(Halfwords(bytes, 1), to + ByteOfWord(p) + kExactDepthStep);
    }
  }
}

// A panel has the words of its columns side by side, in the order of a line's.
HWY_INLINE std::byte* PlaceInPanels(std::byte* panels, int64_t depth, int64_t p, int part,
                                    int64_t column) {
  const int64_t lane = column & (kExactPanelColumns - 1);
  return panels + (column - lane) * 2 * depth +
         (ByteOfWord(p) + part * kExactDepthStep) * kExactPanelColumns + lane * kWordBytes;
}

void PackColumns(CodeLines from, int64_t depth, int64_t columns, std::byte* to) {
  constexpr int64_t kQuadDepths = Quad::kWords * kWordBytes;
  for (int64_t j = 0; j < columns; j += kWordLanes) {
    const std::byte* const lines = from.data + j * from.pitch;
    for (int64_t p = 0; p < depth; p += kQuadDepths) {
      // Over a step of depths, these ask for a cache line of each column of the next panel.
      for (int64_t c = p % kExactDepthStep / kQuadDepths; c < kWordLanes; c += Quad::kWords)
        Prefetch(lines, (kExactPanelColumns + c) * from.pitch + p);
      const Quad quad = LoadTransposed(lines + p, from.pitch);
#pragma GCC unroll 8
      for (int k = 0; k < 2 * Quad::kWords; ++k) {
        StoreVec(Halfwords(quad.words[k / 2], k % 2),
                 PlaceInPanels(to, depth, p, k % 2, j) + k / 2 * kExactPanelWordBytes);
      }
    }
  }
}

void PackRows(CodeLines from, int64_t depth, int64_t columns, std::byte* to) {
  constexpr int64_t kRowsAhead = 16;
  for (int64_t p = 0; p < depth; p += kWordBytes) {
    const std::byte* const lines = from.data + p * from.pitch;
    for (int64_t j = 0; j < columns; j += kWordLanes) {
      for (int r = 0; r < kWordBytes && j % 64 == 0; ++r)
        Prefetch(lines, (kRowsAhead + r) * from.pitch + j);
      for (int part = 0; part < 2; ++part) {
        const std::byte* const low = lines + part * from.pitch + j;
        StoreVec(WordsAcross(low, low + 2 * from.pitch), PlaceInPanels(to, depth, p, part, j));
      }
    }
  }
}

// The sums of some rows and one panel.
template <int kRows>
struct ExactTile {
  HWY_INLINE explicit ExactTile(ExactSums given) : memory(given) {
#pragma GCC unroll 16
    for (int k = 0; k < 2 * kRows; ++k) sums[k] = hn::LoadU(I32::Tag(), At(k));
  }
  // `left` is a word of the first row.
  HWY_INLINE void Add(const std::byte* left, int64_t pitch, I32 first, I32 second) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const I32 word = BitCast<I32>(BroadcastWord(left + i * pitch));
      sums[2 * i] = AddWordProducts(sums[2 * i], first, word);
      sums[2 * i + 1] = AddWordProducts(sums[2 * i + 1], second, word);
    }
  }
  HWY_INLINE void Store() const {
#pragma GCC unroll 16
    for (int k = 0; k < 2 * kRows; ++k) hn::StoreU(sums[k].raw, I32::Tag(), At(k));
  }
  HWY_INLINE int32_t* At(int k) const {
    return memory.data + k / 2 * memory.pitch + k % 2 * kWordLanes;
  }

  ExactSums memory;
  I32 sums[2 * kRows];
};

template <int kRows>
struct PanelStrip {
  static HWY_NOINLINE void Add(CodeLines left, ExactSums sums, const std::byte* panel,
                               int64_t depth) {
    ExactTile<kRows> tile(sums);
    for (const std::byte* const end = left.data + 2 * depth; left.data != end;) {
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k, left.data += kWordBytes, panel += kExactPanelWordBytes) {
        tile.Add(left.data, left.pitch, LoadVec<int32_t>(panel),
                 LoadVec<int32_t>(panel + kVectorBytes));
      }
    }
    tile.Store();
  }
};

template <int kRows>
struct RowStrip {
  static HWY_NOINLINE void Add(CodeLines left, ExactSums sums, CodeLines right, int64_t columns) {
    for (int64_t j = 0; j < columns; j += kExactPanelColumns) {
      if (j % 64 == 0) {
#pragma GCC unroll 8
        for (int64_t p = 0; p < kExactRowDepths; ++p)
          Prefetch(right.data, (kExactRowDepths + p) * right.pitch + j);
      }
      ExactTile<kRows> tile({sums.data + j, sums.pitch});
#pragma GCC unroll 4
      for (int k = 0; k < kExactRowDepths / 2; ++k) {
        const int64_t p = k / 2 * kWordBytes, part = k % 2;
        const std::byte* const low = right.data + (p + part) * right.pitch + j;
        const std::byte* const high = low + 2 * right.pitch;
        tile.Add(left.data + p + part * kExactDepthStep, left.pitch, WordsAcross(low, high),
                 WordsAcross(low + kWordLanes, high + kWordLanes));
      }
      tile.Store();
    }
  }
};

template <int kRows>
struct DotStrip {
  static HWY_NOINLINE void Add(CodeLines left, ExactSums sums, CodeLines right, int64_t depth) {
    I32 dots[kRows * kExactDotColumns];
    for (I32& dot : dots) dot = I32(0);
    for (int64_t p = 0; p < depth; p += kVectorBytes) {
      const std::byte* const words = left.data + ByteOfWord(p);
#pragma GCC unroll 4
      for (int c = 0; c < kExactDotColumns; ++c) {
        Prefetch(right.data, (kExactDotColumns + c) * right.pitch + p);
        const I32 bytes = LoadVec<int32_t>(right.data + c * right.pitch + p);
#pragma GCC unroll 4
        for (int k = 0; k < 2 * kRows; ++k) {
          I32& dot = dots[k / 2 * kExactDotColumns + c];
          const std::byte* const at = words + k / 2 * left.pitch + k % 2 * kExactDepthStep;
          dot = AddWordProducts(dot, Halfwords(bytes, k % 2), LoadVec<int32_t>(at));
        }
      }
    }
#pragma GCC unroll 8
    for (int k = 0; k < kRows * kExactDotColumns; ++k) {
      sums.data[k / kExactDotColumns * sums.pitch + k % kExactDotColumns] +=
          hn::GetLane(hn::SumOfLanes(I32::Tag(), dots[k].raw));
    }
  }
};

// In strips of kRows, and the rest in a lower one.
template <template <int> class Strip, int kRows, class Right>
HWY_INLINE void AddStrips(CodeLines left, int64_t rows, ExactSums sums, Right right, int64_t size) {
  for (; rows >= kRows; rows -= kRows) {
    Strip<kRows>::Add(left, sums, right, size);
    left.data += kRows * left.pitch;
    sums.data += kRows * sums.pitch;
  }
  if constexpr (kRows > 1) AddStrips<Strip, kRows - 1>(left, rows, sums, right, size);
}

void AddPanels(CodeLines left, int64_t rows, const std::byte* panels, int64_t depth,
               int64_t columns, ExactSums sums) {
  for (int64_t j = 0; j < columns; j += kExactPanelColumns)
    AddStrips<PanelStrip, 5>(left, rows, {sums.data + j, sums.pitch}, panels + j * 2 * depth,
                             depth);
}

void AddExactColumns(CodeLines left, int64_t rows, CodeLines right, int64_t depth, ExactSums sums) {
  AddStrips<DotStrip, 2>(left, rows, sums, right, depth);
}

void AddExactRows(CodeLines left, int64_t rows, CodeLines right, int64_t first_depth,
                  int64_t columns, ExactSums sums) {
  AddStrips<RowStrip, 4>({left.data + ByteOfWord(first_depth), left.pitch}, rows, sums, right,
                         columns);
}

}  // namespace

constinit const ExactLoops kExactLoops = {&SplitLeft, &PackColumns,     &PackRows,
                                          &AddPanels, &AddExactColumns, &AddExactRows};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
