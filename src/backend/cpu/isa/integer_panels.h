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
// Each four lanes come from `stride` bytes after the last.
template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadFours(Tag tag, const std::byte* from, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == Quad::kWords) {
    return hn::LoadU(tag, reinterpret_cast<const hn::TFromD<Tag>*>(from));
  } else {
    const hn::Half<Tag> half;
    const std::byte* const upper = from + hn::MaxLanes(half) / Quad::kWords * stride;
    return hn::Combine(tag, LoadFours(half, upper, stride), LoadFours(half, from, stride));
  }
}

template <DType kDType>
HWY_INLINE I32::Raw WidenFours(const std::byte* from, int64_t stride) {
  if constexpr (kDType == kFloat32) return LoadFours(I32::Tag(), from, stride);
  const hn::Rebind<uint16_t, I32::Tag> halves;
  alignas(kVectorBytes) uint16_t joined[kWordLanes];
  hn::Store(LoadFours(halves, from, stride), halves, joined);
  return BitCast<I32>(LoadInOrder<kDType>(reinterpret_cast<const std::byte*>(joined))).raw;
}
#endif

// From columns that lie `pitch` bytes apart: words as they are, or 16-bit floats as fp32. The loads
// do the part of the transposition that would cross 128-bit blocks.
template <DType kDType = kFloat32>
HWY_INLINE Quad LoadTransposed(const std::byte* from, [[maybe_unused]] int64_t pitch) {
#if HWY_TARGET == HWY_SCALAR
  constexpr int kSize = SizeOf(kDType);
  Quad quad;
  for (int k = 0; k < Quad::kWords; ++k) {
    quad.words[k] = kSize == kWordBytes ? LoadVec<int32_t>(from + k * kSize)
                                        : BitCast<I32>(LoadInOrder<kDType>(from + k * kSize));
  }
  return quad;
#else
  const I32::Tag tag;
  const hn::Repartition<int64_t, I32::Tag> wide;
  const auto a = WidenFours<kDType>(from, 4 * pitch);
  const auto b = WidenFours<kDType>(from + pitch, 4 * pitch);
  const auto c = WidenFours<kDType>(from + 2 * pitch, 4 * pitch);
  const auto d = WidenFours<kDType>(from + 3 * pitch, 4 * pitch);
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

// The most groups whose scales are made ready at a time.
inline constexpr int64_t kStretchGroups = 64;

// The scales of a vector of columns, `pitch` bytes apart.
struct ColumnScales {
  const std::byte* data;
  DType dtype;
  int64_t pitch;

  // Writes them in fp32, times a factor, in a row of kPanelColumns for each group.
  HWY_NOINLINE void Transpose(int64_t groups, float factor, float* to) const {
    if (dtype == kFloat16) return TransposeAs<kFloat16>(groups, F32(factor), to);
    if (dtype == kBfloat16) return TransposeAs<kBfloat16>(groups, F32(factor), to);
    TransposeAs<kFloat32>(groups, F32(factor), to);
  }

 private:
  template <DType kDType>
  HWY_INLINE void TransposeAs(int64_t groups, F32 factor, float* to) const {
    constexpr int kSize = SizeOf(kDType);
    const std::byte* from = data;
    int64_t apart = pitch;
    std::byte padded[kWordLanes][Quad::kWords * kSize];
    if (groups < Quad::kWords) {
      std::memset(padded, 0, sizeof padded);
      for (int j = 0; j < kWordLanes; ++j) std::memcpy(padded[j], data + j * pitch, groups * kSize);
      from = padded[0];
      apart = sizeof padded[0];
      groups = Quad::kWords;
    }
    for (int64_t next = 0; next < groups; next += Quad::kWords) {
      const int64_t g = Least(next, groups - Quad::kWords);
      const Quad quad = LoadTransposed<kDType>(from + g * kSize, apart);
#pragma GCC unroll 4
      for (int k = 0; k < Quad::kWords; ++k) {
        const F32 scale = BitCast<F32>(quad.words[k]) * factor;
        hn::Store(scale.raw, F32::Tag(), to + (g + k) * kPanelColumns);
      }
    }
  }
};

template <int64_t kBytes>
HWY_INLINE void PrefetchRun(const std::byte* base, int64_t offset) {
#pragma GCC unroll 8
  for (int64_t line = 0; line < kBytes; line += 64) Prefetch(base, offset + line);
}

// A source stands at one group of a panel, or of kVectors vectors of its columns. It gives their
// operands, a quad at a time, and their scales divided by the Dot's factor.

template <class Dot>
struct InterleavedSource {
  static constexpr int kVectors = kWordLanes == 1 ? 1 : kPanelVectors;
  static constexpr int64_t kGroupBytes = Dot::kBits * kPanelWordBytes;
  const std::byte *codes, *scales;
  DType scale_dtype;
  int64_t scale_size;
  int64_t stream_codes = 0, stream_scales = 0;  // The bytes to the next stream.

  HWY_INLINE void MoveAcross(int64_t columns) {
    codes += columns * kWordBytes;
    scales += columns * scale_size;
  }
  HWY_INLINE void NextGroup() {
    codes += kGroupBytes;
    scales += kPanelColumns * scale_size;
  }
  HWY_INLINE void NextStream() {
    codes += stream_codes;
    scales += stream_scales;
  }
  HWY_INLINE void Expect() const {
    PrefetchRun<kGroupBytes>(codes, kStreamBytesAhead);
    Prefetch(scales, kStreamBytesAhead / 2);
  }
  HWY_INLINE void LoadQuad(int /*quad*/) {}
  HWY_INLINE I32 Operand(int word, int part, int vector) const {
    const std::byte* const at = codes + word * kPanelWordBytes + vector * kVectorBytes;
    return Dot::Operand(LoadVec<int32_t>(at), part);
  }
  HWY_INLINE void LoadScales(F32 (&to)[kVectors]) const {
    if (scale_dtype == kBfloat16) return LoadScalesAs<kBfloat16>(to);
    scale_dtype == kFloat16 ? LoadScalesAs<kFloat16>(to) : LoadScalesAs<kFloat32>(to);
  }

 private:
  template <DType kDType>
  HWY_INLINE void LoadScalesAs(F32 (&to)[kVectors]) const {
    constexpr int kSize = SizeOf(kDType);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      to[v] = LoadInOrder<kDType>(scales + v * kWordLanes * kSize);
      if constexpr (Dot::kFactor != 1) to[v] = to[v] * F32(1.0F / Dot::kFactor);
    }
  }
};

template <class Dot>
struct ColumnSource {
  static constexpr int kVectors = 1;
  static constexpr int64_t kGroupBytes = Dot::kBits * kWordBytes;
  const std::byte* codes;
  int64_t pitch;
  const float* scales;  // As ColumnScales writes them.
  Quad quad = {};

  HWY_INLINE void NextGroup() {
    codes += kGroupBytes;
    scales += kPanelColumns;
  }
  HWY_INLINE void LoadQuad(int number) {
    quad = LoadTransposed(codes + number * Quad::kWords * kWordBytes, pitch);
  }
  HWY_INLINE I32 Operand(int word, int part, int /*vector*/) const {
    return Dot::Operand(quad.words[word % Quad::kWords], part);
  }
  HWY_INLINE void LoadScales(F32 (&to)[kVectors]) const { *to = hn::Load(F32::Tag(), scales); }
};

// Operands that were made once for many strips.
template <class Dot>
struct UnpackedSource {
  static constexpr int kVectors = InterleavedSource<Dot>::kVectors;
  static constexpr int64_t kGroupBytes = Dot::kBits * Dot::kParts * kPanelWordBytes;
  std::byte* operands;
  float* scales;

  HWY_INLINE void MoveAcross(int64_t columns) {
    operands += columns * kWordBytes;
    scales += columns;
  }
  HWY_INLINE void NextGroup() {
    operands += kGroupBytes;
    scales += kPanelColumns;
  }
  HWY_INLINE void LoadQuad(int /*quad*/) {}
  HWY_INLINE std::byte* Place(int word, int part, int vector) const {
    return operands + (word * Dot::kParts + part) * kPanelWordBytes + vector * kVectorBytes;
  }
  HWY_INLINE I32 Operand(int word, int part, int vector) const {
    return LoadVec<int32_t>(Place(word, part, vector));
  }
  HWY_INLINE void LoadScales(F32 (&to)[kVectors]) const {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) to[v] = hn::Load(F32::Tag(), scales + v * kWordLanes);
  }
};

// Returns the number of columns that it took.
template <class Dot, class Source>
HWY_NOINLINE int Unpack(const Source& source, int64_t groups, UnpackedSource<Dot> to) {
  Source from = source;
  for (; groups > 0; --groups, from.NextGroup(), to.NextGroup()) {
#pragma GCC unroll 32
    for (int k = 0; k < Dot::kBits * Source::kVectors; ++k) {
      const int word = k / Source::kVectors, vector = k % Source::kVectors;
      if (k % (Quad::kWords * Source::kVectors) == 0) from.LoadQuad(word / Quad::kWords);
      const I32 first = from.Operand(word, 0, vector);
      if constexpr (Dot::kParts == 2)
        StoreVec(from.Operand(word, 1, vector), to.Place(word, 1, vector));
      StoreVec(first, to.Place(word, 0, vector));
    }
    F32 scales[Source::kVectors];
    from.LoadScales(scales);
#pragma GCC unroll 4
    for (int v = 0; v < Source::kVectors; ++v)
      hn::Store(scales[v].raw, F32::Tag(), to.scales + v * kWordLanes);
  }
  return Source::kVectors * kWordLanes;
}

}  // namespace opsnn::cpu::OPSNN_ISA
