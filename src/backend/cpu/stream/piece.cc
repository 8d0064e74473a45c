#include "backend/cpu/stream/piece.h"

#include <cstring>

#include "tiling/cpu_stream.h"

namespace opsnn::cpu {
namespace {

static_assert(kCpuBlockElements % kLoopStep == 0);

// The last few elements go through the same loop in a padded copy: there is no scalar tail whose
// arithmetic could differ.
void RunTail(const Piece& piece, LoopArguments& arguments, int64_t first, int64_t count) {
  alignas(64) std::byte padded[kMaxStreams][kCacheLine];
  const int size = SizeOf(piece.dtype);
  for (const Stream& stream : piece.streams) {
    std::byte* copy = arguments.data[stream.slot] = padded[stream.slot];
    if (!stream.reads) continue;
    __builtin_memset(copy, 0, kCacheLine);
    std::memcpy(copy, Address(piece, stream, first), count * size);
  }
  arguments.count = kCacheLine / size;
  arguments.prefetch = false;
  piece.loop(arguments);
  for (const Stream& stream : piece.streams) {
    if (stream.writes)
      std::memcpy(Address(piece, stream, first), padded[stream.slot], count * size);
  }
}

}  // namespace

void RunDense(const Piece& piece) {
  const int size = SizeOf(piece.dtype);
  const int64_t tail = piece.count * size % kCacheLine / size;
  LoopArguments arguments = ArgumentsFor(piece, piece.count - tail);
  if (arguments.count > 0) {
    for (const Stream& stream : piece.streams) {
      arguments.data[stream.slot] = Address(piece, stream, piece.first);
    }
    piece.loop(arguments);
  }
  if (tail > 0) RunTail(piece, arguments, piece.first + piece.count - tail, tail);
}

}  // namespace opsnn::cpu
