// Copies, fills and transpositions. They are written on the compiler's own vectors, which have a
// shuffle of two sources at every lane size, and are 16 bytes wide even where Highway is scalar.
#include <hwy/highway.h>

#include <cstring>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "backend/cpu/copy_loops.h"
#include "core/dtype.h"
#include "core/host_device.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/storage.h"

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
  HWY_INLINE void Prefetch(int64_t at) const { __builtin_prefetch(ahead + at); }

  const std::byte* from;
  const std::byte* ahead;  // What will be read soon.
};

struct Repeated {
  template <class V>
  HWY_INLINE V At(int64_t at) const {
    // An unaligned row may be cut within an element.
    const int shift = (at & 7) * 8;
    const uint64_t word = pattern >> shift | pattern << (-shift & 63);
    if constexpr (sizeof(V) <= sizeof word) {
      return static_cast<V>(word);
    } else {
      return V{} + word;
    }
  }
  HWY_INLINE void Prefetch(int64_t /*at*/) const {}

  uint64_t pattern;
};

// The processor follows a long row by itself, but cannot guess where the next one starts.
constexpr int64_t kLookAhead = 2048;
constexpr int64_t kMostRowsAhead = 16;

template <bool kPicked>
struct CopiedRows {
  HWY_INLINE explicit CopiedRows(const ByteRows& job, const int64_t* picked = nullptr)
      : from(job.from), pitch(job.from_pitch), offsets(picked), last(job.rows - 1) {
    if (!job.prefetch) return;
    if (job.width > 2 * kLookAhead) {
      bytes_ahead = kLookAhead;
    } else if (last > 0) {
      rows_ahead = HWY_MIN(kLookAhead / job.width + 1, kMostRowsAhead);
    }
  }
  HWY_INLINE Copied operator[](int64_t row) const {
    if constexpr (kPicked) {
      return {from + offsets[row], from + offsets[HWY_MIN(row + rows_ahead, last)] + bytes_ahead};
    } else {
      return {from + row * pitch, from + (row + rows_ahead) * pitch + bytes_ahead};
    }
  }

  const std::byte* from;
  int64_t pitch;
  const int64_t* offsets;
  int64_t last;
  int64_t rows_ahead = 0;
  int64_t bytes_ahead = 0;
};

struct FilledRows {
  HWY_INLINE Repeated operator[](int64_t row) const {
    const std::byte* element = from + row * pitch;
    if (size == 4) return {Load<uint32_t>(element) * uint64_t{0x0000000100000001}};
    if (size == 2) return {Load<uint16_t>(element) * uint64_t{0x0001000100010001}};
    if (size == 1) return {Load<uint8_t>(element) * uint64_t{0x0101010101010101}};
    return {Load<uint64_t>(element)};
  }

  const std::byte* from;
  int64_t pitch;
  int size;
  int64_t rows_ahead = 0;
};

template <int kBytes, bool kStreams = false, class Source>
HWY_INLINE void WritePiece(const Source& source, std::byte* to, int64_t at) {
  if constexpr (kBytes >= kBlock) {
    using V = Vector<uint64_t, HWY_MIN(kBytes, kWidest)>;
    for (int64_t k = 0; k < kBytes; k += sizeof(V)) {
      if constexpr (kStreams) {
        Stream(source.template At<V>(at + k), to + at + k);
      } else {
        Store(source.template At<V>(at + k), to + at + k);
      }
    }
  } else {
    Store(source.template At<hwy::UnsignedFromSize<kBytes>>(at), to + at);
  }
}

// Bytes [at, end), fewer than 2 kBytes, as two pieces that may overlap.
template <int kBytes, class Source>
HWY_INLINE void WriteShort(const Source& source, std::byte* to, int64_t at, int64_t end) {
  if (end - at >= kBytes) {
    WritePiece<kBytes>(source, to, at);
    WritePiece<kBytes>(source, to, end - kBytes);
  } else if constexpr (kBytes > 1) {
    WriteShort<kBytes / 2>(source, to, at, end);
  }
}

// Likewise for whole rows, with the size of the pieces chosen once.
template <int kBytes, class Rows>
HWY_INLINE void WriteShortRows(const ByteRows& job, const Rows& rows) {
  if (job.width < kBytes) {
    if constexpr (kBytes > 1) WriteShortRows<kBytes / 2>(job, rows);
    return;
  }
  for (int64_t row = 0; row < job.rows; ++row) {
    const auto source = rows[row];
    if constexpr (kBytes >= kBlock) source.Prefetch(0);
    WritePiece<kBytes>(source, job.to + row * job.to_pitch, 0);
    WritePiece<kBytes>(source, job.to + row * job.to_pitch, job.width - kBytes);
  }
}

template <bool kStreams, bool kPrefetches = true, class Source>
HWY_INLINE void WriteLines(const Source& source, std::byte* to, int64_t at, int64_t end) {
  for (; at < end; at += kLine) {
    if constexpr (kPrefetches) source.Prefetch(at);
    WritePiece<kLine, kStreams>(source, to, at);
  }
}

// Takes copies, which the compiler knows that no store can change.
template <class Rows>
HWY_INLINE void WriteRows(const ByteRows job, const Rows rows) {
  constexpr int64_t kLongRow = 1024;
  const int64_t width = job.width;
  // A part of a line has to be fetched, and streaming stores would queue behind that.
  const bool whole_lines =
      (reinterpret_cast<uintptr_t>(job.to) | job.to_pitch | width) % kLine == 0;
  if (job.streaming && whole_lines) {
    for (int64_t row = 0; row < job.rows; ++row) {
      WriteLines<true>(rows[row], job.to + row * job.to_pitch, 0, width);
    }
  } else if (width <= 2 * kLine) {
    WriteShortRows<kLine>(job, rows);
  } else if (width < kLongRow) {
    for (int64_t row = 0; row < job.rows; ++row) {
      const auto source = rows[row];
      WriteLines<false>(source, job.to + row * job.to_pitch, 0, width - kLine);
      source.Prefetch(width - 1);
      WritePiece<kLine>(source, job.to + row * job.to_pitch, width - kLine);
    }
  } else {
    for (int64_t row = 0; row < job.rows; ++row) {
      const auto source = rows[row];
      std::byte* const to = job.to + row * job.to_pitch;
      const int64_t head = -reinterpret_cast<uintptr_t>(to) % kLine;
      const int64_t tail = width - (width - head) % kLine;
      if (head > 0) WriteShort<kLine / 2>(source, to, 0, head);
      if (job.streaming) {
        WriteLines<true>(source, to, head, tail);
      } else if (rows.rows_ahead > 0) {
        WriteLines<false>(source, to, head, tail);
      } else {
        WriteLines<false, false>(source, to, head, tail);
      }
      if (tail < width) WriteShort<kLine / 2>(source, to, tail, width);
    }
  }
}

void Copy(const ByteRows& job) { WriteRows(job, CopiedRows<false>(job)); }

void Gather(const ByteRows& job, const int64_t* offsets) {
  WriteRows(job, CopiedRows<true>(job, offsets));
}

void Fill(const ByteRows& job, int size) {
  WriteRows(job, FilledRows{job.from, job.from_pitch, size});
}

void StreamBfloat16(bool widens, const std::byte* from, std::byte* to, int64_t count,
                    bool prefetch) {
  const hn::Rebind<uint16_t, U32::Tag> halves;
  const int64_t ahead = prefetch ? 2 * kLookAhead : 0;
  for (int64_t i = 0; i < count; i += U32::kLanes) {
    if (widens) {
      __builtin_prefetch(from + 2 * i + ahead);
      hn::Stream(ShiftLeft<16>(LoadHalves(from + 2 * i)).raw, U32::Tag(),
                 reinterpret_cast<uint32_t*>(to) + i);
    } else {
      __builtin_prefetch(from + 4 * i + ahead);
      const U32 rounded = ShiftRight<16>(RoundToBfloat16(LoadVec<float>(from + 4 * i)));
      // Highway 1.4 streams a whole register, even for a vector that fills only half of one.
      if constexpr (2 * U32::kLanes < kBlock) {
        StoreHalves(rounded, to + 2 * i);
      } else {
        hn::Stream(hn::DemoteTo(halves, BitCast<Vec<int32_t>>(rounded).raw), halves,
                   reinterpret_cast<uint16_t*>(to) + i);
      }
    }
  }
}

// to[k] = from[k * kHalfSteps / 2], out of two vectors at a time.
template <class T, int kHalfSteps, size_t... kLane>
HWY_INLINE void ResampleAs(const std::byte* from, std::byte* to, int64_t count,
                           std::index_sequence<kLane...> /*lanes*/) {
  constexpr int64_t kSize = sizeof(T), kLanes = sizeof...(kLane);
  const int64_t source_bytes = ((count - 1) * kHalfSteps / 2 + 1) * kSize;
  int64_t k = 0;
  for (int64_t at = 0; at + 2 * kWidest <= source_bytes; at += kLanes / 2 * kHalfSteps * kSize) {
    const auto a = Load<Vector<T, kWidest>>(from + at);
    const auto b = Load<Vector<T, kWidest>>(from + at + kWidest);
    Store(__builtin_shufflevector(a, b, (kLane * kHalfSteps / 2)...), to + k * kSize);
    k += kLanes;
  }
  for (; k < count; ++k) Store(Load<T>(from + (k * kHalfSteps >> 1) * kSize), to + k * kSize);
}

// to[k] = from[-k]. The last vector overlaps the one before.
template <class T, size_t... kLane>
HWY_INLINE void ReverseAs(const std::byte* from, std::byte* to, int64_t count,
                          std::index_sequence<kLane...> /*lanes*/) {
  constexpr int64_t kSize = sizeof(T), kLanes = sizeof...(kLane);
  if (count < kLanes) {
    for (int64_t k = 0; k < count; ++k) Store(Load<T>(from - k * kSize), to + k * kSize);
    return;
  }
  const int64_t last = count - kLanes;
  const std::byte* const lowest = from - (count - 1) * kSize;
  // The source is read upward, which the processor foresees better.
#pragma GCC unroll 4
  for (int64_t k = 0; k < last; k += kLanes) {
    const auto lanes = Load<Vector<T, kWidest>>(lowest + k * kSize);
    Store(__builtin_shufflevector(lanes, lanes, (kLanes - 1 - kLane)...), to + (last - k) * kSize);
  }
  const auto lanes = Load<Vector<T, kWidest>>(lowest + last * kSize);
  Store(__builtin_shufflevector(lanes, lanes, (kLanes - 1 - kLane)...), to);
}

template <class T>
void ResampleAs(const std::byte* from, std::byte* to, int64_t count, int half_steps) {
  constexpr auto kAll = std::make_index_sequence<kWidest / sizeof(T)>();
  constexpr auto kHalf = std::make_index_sequence<kWidest / sizeof(T) / 2>();
  if (half_steps == -2) return ReverseAs<T>(from, to, count, kAll);
  if (half_steps == 1) return ResampleAs<T, 1>(from, to, count, kAll);
  if (half_steps == 4) return ResampleAs<T, 4>(from, to, count, kAll);
  half_steps == 6 ? ResampleAs<T, 6>(from, to, count, kHalf)
                  : ResampleAs<T, 8>(from, to, count, kHalf);
}

void Resample(const std::byte* from, std::byte* to, int64_t count, int size, int half_steps) {
  size == 4 ? ResampleAs<uint32_t>(from, to, count, half_steps)
            : ResampleAs<uint16_t>(from, to, count, half_steps);
}

// Within each span of lanes, takes groups of lanes from a and b in turn, out of one half.
template <int kGroup, int kSpan, int kHalf, class V, size_t... kLane>
HWY_INLINE V Zip(V a, V b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b,
      (kLane / kGroup % 2 * sizeof...(kLane) + kLane / kSpan * kSpan + kHalf * kSpan / 2 +
       kLane % kSpan / (2 * kGroup) * kGroup + kLane % kGroup)...);
}

void Interleave(const std::byte* even, const std::byte* odd, std::byte* to, int64_t count) {
  using V = Vector<uint32_t, kWidest>;
  constexpr int kLanes = kWidest / 4;
  constexpr auto kAll = std::make_index_sequence<kLanes>();
  int64_t at = 0;
  for (; at + kWidest <= 4 * count; at += kWidest) {
    const V a = Load<V>(even + at), b = Load<V>(odd + at);
    Store(Zip<1, kLanes, 0>(a, b, kAll), to + 2 * at);
    Store(Zip<1, kLanes, 1>(a, b, kAll), to + 2 * at + kWidest);
  }
  for (; at < 4 * count; at += 4) {
    Store(Load<uint32_t>(even + at), to + 2 * at);
    Store(Load<uint32_t>(odd + at), to + 2 * at + 4);
  }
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

constinit const CopyLoops kCopyLoops = {&Copy,       &Gather,    &Fill,           &Resample,
                                        &Interleave, &Transpose, &StreamBfloat16, &Fence};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
