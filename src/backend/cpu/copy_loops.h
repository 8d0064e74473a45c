// The vector loops that move bytes. They take any count and any alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/per_isa.h"

namespace opsnn::cpu {

// Rows of `width` bytes to write. Pitches count bytes too. The source lies apart from them.
struct ByteRows {
  std::byte* to;
  int64_t to_pitch;
  const std::byte* from;
  int64_t from_pitch;
  int64_t rows;
  int64_t width;
  bool streaming;  // Whole lines may go around the cache, and need a fence afterwards.
  bool prefetch;
};

// A transposition needs this many bytes along each side.
inline constexpr int kLeastTransposedBytes = 16;

struct CopyLoops {
  void (*copy)(const ByteRows& rows);
  // Source rows start at these offsets, in bytes, instead of a pitch apart.
  void (*gather)(const ByteRows& rows, const int64_t* offsets);
  // Each row repeats the element of `size` bytes that starts its source row.
  void (*fill)(const ByteRows& rows, int size);
  // to[k] = from[k * half_steps / 2], for elements of 2 or 4 bytes and -2, 1, 4, 6 or 8 halves.
  void (*resample)(const std::byte* from, std::byte* to, int64_t count, int size, int half_steps);
  // to[2 k] = even[k] and to[2 k + 1] = odd[k], for elements of 4 bytes.
  void (*interleave)(const std::byte* even, const std::byte* odd, std::byte* to, int64_t count);
  // Row r of the source becomes column r.
  void (*transpose)(const ByteRows& rows, int size);
  // Converts between bfloat16 and fp32 into whole, aligned lines, which go around the cache.
  void (*stream_bfloat16)(bool widens, const std::byte* from, std::byte* to, int64_t count,
                          bool prefetch);
  void (*fence)();
};
OPSNN_PER_ISA(CopyLoops, kCopyLoops, CopyLoopsFor)

}  // namespace opsnn::cpu
