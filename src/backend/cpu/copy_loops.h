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
};

// A transposition needs this many bytes along each side.
inline constexpr int kLeastTransposedBytes = 16;

struct CopyLoops {
  void (*copy)(const ByteRows& rows);
  // Each row repeats the element of `size` bytes that starts its source row.
  void (*fill)(const ByteRows& rows, int size);
  // Row r of the source becomes column r.
  void (*transpose)(const ByteRows& rows, int size);
  void (*fence)();
};
OPSNN_PER_ISA(CopyLoops, kCopyLoops, CopyLoopsFor)

}  // namespace opsnn::cpu
