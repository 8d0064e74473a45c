#include "backend/cpu/stream_piece.h"

#include <algorithm>
#include <cstring>

#include "engine/layout.h"
#include "tiling/cpu_stream.h"

namespace opsnn::cpu {
namespace {

static_assert(kCpuBlockElements % kLoopStep == 0 && kCpuTileElements % kLoopStep == 0);

std::byte* Address(const Piece& piece, const Stream& stream, int64_t element) {
  const TensorView& tensor = piece.call.tensor(stream.param, piece.position);
  return tensor.data() + element * SizeOf(tensor.dtype);
}

// With null addresses, which a slot that is not in use keeps.
LoopArguments ArgumentsFor(const Piece& piece, int64_t count) {
  LoopArguments arguments;
  arguments.count = count;
  arguments.coefficients = piece.coefficients;
  arguments.op = piece.call.op;
  arguments.on = piece.call.on;
  arguments.prefetch = piece.prefetch;
  std::memset(static_cast<void*>(arguments.data), 0, sizeof arguments.data);
  return arguments;
}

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

// Streams that the loop can take as they are stay in place; the rest go through tiles.
class Tiles {
 public:
  explicit Tiles(const Piece& piece)
      : piece_(piece), layout_(piece.call, piece.streams, piece.position) {}

  bool IsDirect(const Stream& stream) const {
    return layout_.IsContiguous(stream) && DTypeOf(stream) == piece_.dtype;
  }

  void Run(int64_t first, int64_t count) {
    const int64_t padded = (count + kLoopStep - 1) / kLoopStep * kLoopStep;
    LoopArguments arguments = ArgumentsFor(piece_, padded);
    for (const Stream& stream : piece_.streams) {
      const bool in_place = count == padded && IsDirect(stream);
      arguments.data[stream.slot] = in_place ? Address(piece_, stream, first) : TileOf(stream);

      if (!in_place && stream.reads) CopyIn(stream, first, count, padded);
    }
    piece_.loop(arguments);
    for (const Stream& stream : piece_.streams) {
      if (stream.writes && arguments.data[stream.slot] == TileOf(stream)) {
        CopyOut(stream, first, count, padded);
      }
    }
  }

 private:
  DType DTypeOf(const Stream& stream) const {
    return piece_.call.tensor(stream.param, piece_.position).dtype;
  }

  std::byte* TileOf(const Stream& stream) {
    return tiles_ + stream.slot * kCpuTileElements * SizeOf(piece_.dtype);
  }

  void CopyIn(const Stream& stream, int64_t first, int64_t count, int64_t padded) {
    const DType dtype = DTypeOf(stream);
    std::byte* packed = dtype == piece_.dtype ? TileOf(stream) : halves_;
    layout_.Gather(stream, first, count, packed);
    std::memset(packed + count * SizeOf(dtype), 0, (padded - count) * SizeOf(dtype));
    if (packed == halves_) piece_.loops.widen(dtype, halves_, TileOf(stream), padded);
  }

  void CopyOut(const Stream& stream, int64_t first, int64_t count, int64_t padded) {
    const DType dtype = DTypeOf(stream);
    std::byte* packed = dtype == piece_.dtype ? TileOf(stream) : halves_;
    if (packed == halves_) piece_.loops.narrow(dtype, TileOf(stream), halves_, padded);
    layout_.Scatter(stream, first, count, packed);
  }

  alignas(64) std::byte tiles_[kMaxStreams * kCpuTileElements * sizeof(double)];
  alignas(64) std::byte halves_[kCpuTileElements * 2];
  const Piece& piece_;
  Layout layout_;
};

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

void RunTiled(const Piece& piece) {
  Tiles tiles(piece);
  const auto is_direct = [&](const Stream& stream) { return tiles.IsDirect(stream); };
  if (std::all_of(piece.streams.begin(), piece.streams.end(), is_direct)) return RunDense(piece);
  for (int64_t done = 0; done < piece.count; done += kCpuTileElements) {
    tiles.Run(piece.first + done, std::min(kCpuTileElements, piece.count - done));
  }
}

}  // namespace opsnn::cpu
