// Reads a panel of quantized weights as vectors with a lane for each column. Include inside the
// target region only.
#pragma once

#include "backend/cpu/isa/integer_dots.h"

namespace opsnn::cpu::OPSNN_ISA {

inline constexpr int kPanelVectors = kPanelColumns / kWordLanes;
inline constexpr int64_t kPanelWordBytes = kPanelColumns * kWordBytes;  // A word of each column.

// Four neighbouring words of each lane's column.
struct Quad {
  static constexpr int kWords = 4;
  I32 words[kWords];
};

#if HWY_TARGET != HWY_SCALAR
// Each 16 bytes come from `stride` bytes after the last.
template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadBlocks(Tag tag, const std::byte* from, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == Quad::kWords) {
    return hn::LoadU(tag, reinterpret_cast<const int32_t*>(from));
  } else {
    const hn::Half<Tag> half;
    const std::byte* const upper = from + hn::MaxLanes(half) / Quad::kWords * stride;
    return hn::Combine(tag, LoadBlocks(half, upper, stride), LoadBlocks(half, from, stride));
  }
}
#endif

// From columns that lie `pitch` bytes apart. The loads do the part of the transposition that would
// cross 128-bit blocks.
HWY_INLINE Quad LoadTransposed(const std::byte* from, [[maybe_unused]] int64_t pitch) {
#if HWY_TARGET == HWY_SCALAR
  return {{LoadVec<int32_t>(from), LoadVec<int32_t>(from + 4), LoadVec<int32_t>(from + 8),
           LoadVec<int32_t>(from + 12)}};
#else
  const I32::Tag tag;
  const hn::Repartition<int64_t, I32::Tag> wide;
  const auto a = LoadBlocks(tag, from, 4 * pitch), b = LoadBlocks(tag, from + pitch, 4 * pitch);
  const auto c = LoadBlocks(tag, from + 2 * pitch, 4 * pitch);
  const auto d = LoadBlocks(tag, from + 3 * pitch, 4 * pitch);
  const auto ab01 = hn::BitCast(wide, hn::InterleaveLower(tag, a, b));
  const auto ab23 = hn::BitCast(wide, hn::InterleaveUpper(tag, a, b));
  const auto cd01 = hn::BitCast(wide, hn::InterleaveLower(tag, c, d));
  const auto cd23 = hn::BitCast(wide, hn::InterleaveUpper(tag, c, d));
  return {{hn::BitCast(tag, hn::InterleaveLower(wide, ab01, cd01)),
           hn::BitCast(tag, hn::InterleaveUpper(wide, ab01, cd01)),
           hn::BitCast(tag, hn::InterleaveLower(wide, ab23, cd23)),
           hn::BitCast(tag, hn::InterleaveUpper(wide, ab23, cd23))}};
#endif
}

// A source gives the operands of kVectors vectors of columns, a group at a time, and within that a
// quad at a time. While it is used, kFetchedColumns columns' worth of later codes is prefetched.

template <class Dot>
struct InterleavedSource {
  static constexpr int kVectors = kWordLanes == 1 ? 1 : kPanelVectors;
  static constexpr int kFetchedColumns = kVectors * kWordLanes;
  const std::byte* at;

  HWY_INLINE InterleavedSource FromColumn(int64_t column) const {
    return {at + column * kWordBytes};
  }
  HWY_INLINE void NextQuad() { at += Quad::kWords * kPanelWordBytes; }
  HWY_INLINE void Load() {}
  HWY_INLINE I32 Operand(int word, int part, int vector) const {
    return Dot::Operand(LoadVec<int32_t>(at + word * kPanelWordBytes + vector * kVectorBytes),
                        part);
  }
};

template <class Dot>
struct ColumnSource {
  static constexpr int kVectors = 1;
  static constexpr int kFetchedColumns = kWordLanes;
  const std::byte* at;
  int64_t pitch;
  Quad quad;

  HWY_INLINE ColumnSource FromColumn(int64_t column) const { return {at + column * pitch, pitch}; }
  HWY_INLINE void NextQuad() { at += Quad::kWords * kWordBytes; }
  HWY_INLINE void Load() { quad = LoadTransposed(at, pitch); }
  HWY_INLINE I32 Operand(int word, int part, int /*vector*/) const {
    return Dot::Operand(quad.words[word], part);
  }
};

// Operands that were made once for many strips. The first two of those prefetch.
template <class Dot>
struct UnpackedSource {
  static constexpr int kVectors = InterleavedSource<Dot>::kVectors;
  static constexpr int kFetchedColumns = (kVectors * kWordLanes + 1) / 2;
  static constexpr int64_t kQuadBytes = Quad::kWords * Dot::kParts * kPanelWordBytes;
  static constexpr int64_t kGroupBytes = Dot::kBits / Quad::kWords * kQuadBytes;
  std::byte* at;

  HWY_INLINE UnpackedSource FromColumn(int64_t column) const { return {at + column * kWordBytes}; }
  HWY_INLINE void NextQuad() { at += kQuadBytes; }
  HWY_INLINE void Load() {}
  HWY_INLINE std::byte* Place(int word, int part, int vector) const {
    return at + (word * Dot::kParts + part) * kPanelWordBytes + vector * kVectorBytes;
  }
  HWY_INLINE I32 Operand(int word, int part, int vector) const {
    return LoadVec<int32_t>(Place(word, part, vector));
  }
};

template <class Dot, class Source>
HWY_NOINLINE void Unpack(const Source panel, int64_t groups, const UnpackedSource<Dot> unpacked) {
#pragma GCC unroll 1
  for (int column = 0; column < kPanelColumns; column += Source::kVectors * kWordLanes) {
    Source from = panel.FromColumn(column);
    UnpackedSource<Dot> to = unpacked.FromColumn(column);
    for (int64_t left = groups * Dot::kBits; left > 0; left -= Quad::kWords) {
      from.Load();
#pragma GCC unroll 16
      for (int k = 0; k < Quad::kWords * Source::kVectors; ++k) {
        const int word = k / Source::kVectors, vector = k % Source::kVectors;
        const I32 first = from.Operand(word, 0, vector);
        if constexpr (Dot::kParts == 2)
          StoreVec(from.Operand(word, 1, vector), to.Place(word, 1, vector));
        StoreVec(first, to.Place(word, 0, vector));
      }
      from.NextQuad();
      to.NextQuad();
    }
  }
}

// The scales of a stretch of a panel in fp32, a row for each group, times a power of two.
class PanelScales {
 public:
  static constexpr int64_t kMostGroups = 64;

  HWY_INLINE const float* data() const { return scales_; }

  HWY_NOINLINE void Load(const IntegerColumns& panel, int64_t first, int64_t groups, float factor) {
    if (panel.scale_dtype == kFloat16) return LoadAs<kFloat16>(panel, first, groups, factor);
    if (panel.scale_dtype == kBfloat16) return LoadAs<kBfloat16>(panel, first, groups, factor);
    LoadAs<kFloat32>(panel, first, groups, factor);
  }

 private:
  template <DType kDType>
  HWY_INLINE void LoadAs(const IntegerColumns panel, int64_t first, int64_t groups, float factor) {
    constexpr int kSize = SizeOf(kDType);
    if (panel.interleaved) {
      const std::byte* const from = panel.scales + first * kPanelColumns * kSize;
      return Widen<kDType>(from, groups * kPanelColumns, F32(factor), scales_);
    }
    // Columns that follow each other without a gap are widened as one.
    const int64_t joined = panel.scale_bytes == groups * kSize ? kPanelColumns : 1;
    alignas(64) float columns[kPanelColumns * kMostGroups + Quad::kWords];
    for (int64_t j = 0; j < kPanelColumns; j += joined) {
      Widen<kDType>(panel.scales + j * panel.scale_bytes + first * kSize, joined * groups,
                    F32(factor), columns + j * groups);
    }
    std::memset(columns + kPanelColumns * groups, 0, Quad::kWords * kWordBytes);
    for (int64_t g = 0; g < groups; g += Quad::kWords) {
      for (int64_t j = 0; j < kPanelColumns; j += kWordLanes) {
        const Quad quad = LoadTransposed(
            reinterpret_cast<const std::byte*>(columns + j * groups + g), groups * kWordBytes);
#pragma GCC unroll 4
        for (int k = 0; k < Quad::kWords; ++k) {
          hn::Store(BitCast<F32>(quad.words[k]).raw, F32::Tag(),
                    scales_ + (g + k) * kPanelColumns + j);
        }
      }
    }
  }

  template <DType kDType>
  static HWY_INLINE void Widen(const std::byte* from, int64_t count, F32 factor, float* to) {
    constexpr int kSize = SizeOf(kDType);
    if (count < kWordLanes) {
      Staged few;
      const F32 wide = LoadInOrder<kDType>(few.Gather<kSize>(from, 1, count));
      StoreVec(wide * factor, few.bytes);
      return few.Scatter<kWordBytes>(reinterpret_cast<std::byte*>(to), 1, count);
    }
    const int64_t last = count - kWordLanes;
#pragma GCC unroll 2
    for (int64_t k = 0; k < last; k += kWordLanes) {
      hn::StoreU((LoadInOrder<kDType>(from + k * kSize) * factor).raw, F32::Tag(), to + k);
    }
    hn::StoreU((LoadInOrder<kDType>(from + last * kSize) * factor).raw, F32::Tag(), to + last);
  }

  alignas(64) float scales_[kMostGroups * kPanelColumns];
};

}  // namespace opsnn::cpu::OPSNN_ISA
