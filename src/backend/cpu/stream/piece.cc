#include "backend/cpu/stream/piece.h"

#include <algorithm>
#include <cstring>

#include "tiling/cpu_stream.h"

namespace opsnn::cpu {
namespace {

static_assert(kCpuBlockElements % kLoopStep == 0);

// A few elements at either end go through the same loop in a padded copy: there is no scalar tail
// whose arithmetic could differ.
void RunPadded(const Piece& piece, int64_t first, int64_t count) {
  alignas(64) std::byte padded[kMaxStreams][kCacheLine];
  const int size = SizeOf(piece.dtype);
  LoopArguments arguments = ArgumentsFor(piece, kCacheLine / size);
  for (const Stream& stream : piece.streams) {
    std::byte* copy = arguments.data[stream.slot] = padded[stream.slot];
    if (!stream.reads) continue;
    __builtin_memset(copy, 0, kCacheLine);
    std::memcpy(copy, Address(piece, stream, first), count * size);
  }
  arguments.prefetch = arguments.streams = false;
  piece.loop(arguments);
  for (const Stream& stream : piece.streams) {
    if (stream.writes)
      std::memcpy(Address(piece, stream, first), padded[stream.slot], count * size);
  }
}

// The elements before the first output reaches a cache line, from where it can be streamed.
int64_t HeadOf(const Piece& piece) {
  if (!piece.streams_out) return 0;
  for (const Stream& stream : piece.streams) {
    if (stream.reads) continue;
    const auto address = reinterpret_cast<uintptr_t>(Address(piece, stream, piece.first));
    return std::min<int64_t>(-address % kCacheLine / SizeOf(piece.dtype), piece.count);
  }
  return 0;
}

}  // namespace

void RunDense(const Piece& piece) {
  const int size = SizeOf(piece.dtype);
  const int64_t head = HeadOf(piece), tail = (piece.count - head) * size % kCacheLine / size;
  if (head > 0) RunPadded(piece, piece.first, head);
  if (head + tail < piece.count) {
    LoopArguments arguments = ArgumentsFor(piece, piece.count - head - tail);
    for (const Stream& stream : piece.streams) {
      arguments.data[stream.slot] = Address(piece, stream, piece.first + head);
    }
    piece.loop(arguments);
  }
  if (tail > 0) RunPadded(piece, piece.first + piece.count - tail, tail);
}

}  // namespace opsnn::cpu
