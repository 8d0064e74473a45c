// Copies, fills and transpositions. They are written on the compiler's own vectors, which have a
// shuffle of two sources at every lane size, and are 16 bytes wide even where Highway is scalar.
#include <hwy/highway.h>

#include <cstring>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "backend/cpu/copy_loops.h"

HWY_BEFORE_NAMESPACE();

namespace opsnn::cpu::OPSNN_ISA {
namespace {

constexpr int kLine = 64;
constexpr int kBlock = 16;  // Shuffles are cheapest within this many bytes.
constexpr int kWidest = HWY_TARGET == HWY_AVX3 ? 64 : HWY_TARGET == HWY_AVX2 ? 32 : 16;

template <class T, int kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));  // NOLINT(modernize-use-using)
};
template <class T, int kBytes>
using Vector = typename VectorOf<T, kBytes>::Type;
using Wide = Vector<uint64_t, kWidest>;

template <class V>
HWY_INLINE V Load(const std::byte* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
HWY_INLINE void Store(V value, std::byte* to) {
  std::memcpy(to, &value, sizeof value);
}

// To an aligned address.
HWY_INLINE void Stream(Wide value, std::byte* to) {
#if HWY_TARGET == HWY_AVX3
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), reinterpret_cast<__m512i>(value));
#elif HWY_TARGET == HWY_AVX2
  _mm256_stream_si256(reinterpret_cast<__m256i*>(to), reinterpret_cast<__m256i>(value));
#elif defined(__x86_64__)
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), reinterpret_cast<__m128i>(value));
#else
  Store(value, to);  // These processors see for themselves that whole lines are overwritten.
#endif
}

void Fence() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

// The two sources of a row's bytes.
struct Copied {
  template <class V>
  HWY_INLINE V At(int64_t at) const {
    return Load<V>(from + at);
  }
  const std::byte* from;
};

struct Repeated {
  template <class V>
  HWY_INLINE V At(int64_t at) const {
    // An unaligned row may be cut within an element.
    const int shift = at % 8 * 8;
    const uint64_t word = pattern >> shift | pattern << (-shift & 63);
    if constexpr (sizeof(V) <= sizeof word) {
      return static_cast<V>(word);
    } else {
      return V{} + word;
    }
  }
  uint64_t pattern;
};

// Bytes [at, end), at most two V's worth, as two stores that may overlap.
template <class V, class Source>
HWY_INLINE void WriteEnds(const Source& source, std::byte* to, int64_t at, int64_t end) {
  Store(source.template At<V>(at), to + at);
  Store(source.template At<V>(end - sizeof(V)), to + end - sizeof(V));
}

// At most a line.
template <class Source>
HWY_INLINE void WriteShort(const Source& source, std::byte* to, int64_t at, int64_t end) {
  const int64_t bytes = end - at;
  if (bytes >= 32) {
    if constexpr (kWidest >= 32) {
      WriteEnds<Vector<uint64_t, 32>>(source, to, at, end);
    } else {
      WriteEnds<Wide>(source, to, at, at + 32);
      WriteEnds<Wide>(source, to, end - 32, end);
    }
  } else if (bytes >= 16) {
    WriteEnds<Vector<uint64_t, 16>>(source, to, at, end);
  } else if (bytes >= 8) {
    WriteEnds<uint64_t>(source, to, at, end);
  } else if (bytes >= 4) {
    WriteEnds<uint32_t>(source, to, at, end);
  } else if (bytes >= 2) {
    WriteEnds<uint16_t>(source, to, at, end);
  } else if (bytes == 1) {
    Store(source.template At<uint8_t>(at), to + at);
  }
}

template <class Source>
HWY_INLINE void WriteRow(Source source, std::byte* to, int64_t width, bool streaming) {
  if (width <= kLine) return WriteShort(source, to, 0, width);
  const int64_t head = -reinterpret_cast<uintptr_t>(to) % kLine;
  const int64_t lines = (width - head) / kLine, tail = head + lines * kLine;
  WriteShort(source, to, 0, head);
  // A part of a line has to be fetched, and streaming stores would queue behind that.
  if (streaming && (lines >= 16 || lines * kLine == width)) {
    for (int64_t line = 0; line < lines; ++line) {
      for (int k = 0; k < kLine; k += kWidest) {
        Stream(source.template At<Wide>(head + line * kLine + k), to + head + line * kLine + k);
      }
    }
  } else {
    for (int64_t line = 0; line < lines; ++line) {
      for (int k = 0; k < kLine; k += kWidest) {
        Store(source.template At<Wide>(head + line * kLine + k), to + head + line * kLine + k);
      }
    }
  }
  WriteShort(source, to, tail, width);
}

void Copy(const ByteRows& given) {
  const ByteRows job = given;  // No store can change a local.
  for (int64_t row = 0; row < job.rows; ++row) {
    WriteRow(Copied{job.from + row * job.from_pitch}, job.to + row * job.to_pitch, job.width,
             job.streaming);
  }
}

HWY_INLINE uint64_t PatternOf(const std::byte* element, int size) {
  if (size == 4) return Load<uint32_t>(element) * 0x0000000100000001U;
  if (size == 2) return Load<uint16_t>(element) * uint64_t{0x0001000100010001};
  if (size == 1) return Load<uint8_t>(element) * uint64_t{0x0101010101010101};
  return Load<uint64_t>(element);
}

void Fill(const ByteRows& given, int size) {
  const ByteRows job = given;
  for (int64_t row = 0; row < job.rows; ++row) {
    WriteRow(Repeated{PatternOf(job.from + row * job.from_pitch, size)},
             job.to + row * job.to_pitch, job.width, job.streaming);
  }
}

// Within each span of lanes, takes groups of lanes from a and b in turn, out of one half.
template <int kGroup, int kSpan, int kHalf, class V, size_t... kLane>
HWY_INLINE V Zip(V a, V b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b,
      (kLane / kGroup % 2 * sizeof...(kLane) + kLane / kSpan * kSpan + kHalf * kSpan / 2 +
       kLane % kSpan / (2 * kGroup) * kGroup + kLane % kGroup)...);
}

// Transposes, in each span, the square of groups that kSpan / kGroup vectors make up. That is
// log2 of as many perfect shuffles.
template <int kGroup, int kSpan, class V>
HWY_INLINE void TransposeGroups(V* v) {
  constexpr int kCount = kSpan / kGroup;
  constexpr auto kLanes = std::make_index_sequence<sizeof(V) / sizeof(v[0][0])>();
  if constexpr (kCount > 1) {
#pragma GCC unroll 4
    for (int pass = 1; pass < kCount; pass *= 2) {
      V zipped[kCount];
#pragma GCC unroll 8
      for (int k = 0; k < kCount / 2; ++k) {
        zipped[2 * k] = Zip<kGroup, kSpan, 0>(v[k], v[k + kCount / 2], kLanes);
        zipped[2 * k + 1] = Zip<kGroup, kSpan, 1>(v[k], v[k + kCount / 2], kLanes);
      }
#pragma GCC unroll 16
      for (int k = 0; k < kCount; ++k) v[k] = zipped[k];
    }
  }
}

// A square of kBytes a side: first the elements within blocks, then the blocks.
template <class T, int kBytes>
HWY_INLINE void TransposeSquare(const std::byte* from, int64_t from_pitch, std::byte* to,
                                int64_t to_pitch) {
  constexpr int kInBlock = kBlock / sizeof(T), kBlocks = kBytes / kBlock;
  using Words = Vector<uint64_t, kBytes>;
  Words staged[kInBlock][kBlocks];
#pragma GCC unroll 4
  for (int block = 0; block < kBlocks; ++block) {
    Vector<T, kBytes> v[kInBlock];
#pragma GCC unroll 16
    for (int k = 0; k < kInBlock; ++k, from += from_pitch) v[k] = Load<Vector<T, kBytes>>(from);
    TransposeGroups<1, kInBlock>(v);
#pragma GCC unroll 16
    for (int k = 0; k < kInBlock; ++k) staged[k][block] = reinterpret_cast<Words>(v[k]);
  }
#pragma GCC unroll 16
  for (int k = 0; k < kInBlock; ++k, to += to_pitch) {
    TransposeGroups<2, 2 * kBlocks>(staged[k]);
#pragma GCC unroll 4
    for (int block = 0; block < kBlocks; ++block) {
      Store(staged[k][block], to + block * kInBlock * to_pitch);
    }
  }
}

// The last square along each side steps back over its neighbour.
template <class T, int kBytes>
HWY_NOINLINE void TransposeSquares(const ByteRows& given) {
  constexpr int64_t kSize = sizeof(T), kSide = kBytes / kSize;
  const ByteRows job = given;
  const int64_t columns = job.width / kSize;
  for (int64_t next_row = 0; next_row < job.rows; next_row += kSide) {
    const int64_t row = HWY_MIN(next_row, job.rows - kSide);
    for (int64_t next_column = 0; next_column < columns; next_column += kSide) {
      const int64_t column = HWY_MIN(next_column, columns - kSide);
      TransposeSquare<T, kBytes>(job.from + column * job.from_pitch + row * kSize, job.from_pitch,
                                 job.to + row * job.to_pitch + column * kSize, job.to_pitch);
    }
  }
}

template <class T, int kBytes>
void TransposeAs(const ByteRows& job) {
  const bool fits = job.width >= kBytes && job.rows * int64_t{sizeof(T)} >= kBytes;
  fits ? TransposeSquares<T, kBytes>(job) : TransposeSquares<T, kBlock>(job);
}

void Transpose(const ByteRows& job, int size) {
  if (size == 4) return TransposeAs<uint32_t, kWidest>(job);
  if (size == 2) return TransposeAs<uint16_t, kWidest>(job);
  size == 1 ? TransposeSquares<uint8_t, kBlock>(job) : TransposeAs<uint64_t, kWidest>(job);
}

}  // namespace

constinit const CopyLoops kCopyLoops = {&Copy, &Fill, &Transpose, &Fence};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
