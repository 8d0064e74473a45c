// Runs a piece whose streams are strided, broadcast, or of another dtype than the loop's.
#include <algorithm>
#include <cstring>

#include "backend/cpu/convert.h"
#include "backend/cpu/copy_loops.h"
#include "backend/cpu/stream/integer_loops.h"
#include "backend/cpu/stream/piece.h"
#include "engine/stream_layout.h"
#include "tiling/cpu_stream.h"

namespace opsnn::cpu {
namespace {

static_assert(kCpuTileElements % kLoopStep == 0);

// Whatever the loop can take as it is stays in place; the rest goes through tiles.
class Tiles {
 public:
  explicit Tiles(const Piece& piece)
      : piece_(piece),
        loops_(LoopsFor(piece.isa)),
        copies_(CopyLoopsFor(piece.isa)),
        layout_(piece.call, piece.streams, piece.position),
        by_rows_(layout_.row_length() >= kCpuTileElements),
        size_(SizeOf(piece.dtype)) {
    int64_t tiled = 0;
    for (const Stream& stream : piece.streams) {
      if (IsRepeated(stream)) repeated_ |= 1U << stream.slot;
      if (!IsRepeated(stream) && !IsDirect(stream)) ++tiled;
    }
    dense_ = tiled == 0 && repeated_ == 0 &&
             layout_.row_length() == piece.call.leaders()[piece.position].size;
    const int64_t room = sizeof tiles_ / (piece.streams.size() * size_);
    tile_ = std::clamp(kCpuTileBytes / (std::max<int64_t>(tiled, 1) * size_), kCpuTileElements,
                       std::min(room, kMostElements)) /
            kLoopStep * kLoopStep;
    longest_ = tiled == 0 ? INT64_MAX : tile_;
    takes_rows_ = !dense_ && LoopTakesRows();
    takes_bands_ = !dense_ && !takes_rows_ && LoopTakesBands();
  }

  bool dense() const { return dense_; }

  // Returns how many elements it took.
  int64_t RunNext(int64_t first, int64_t left) {
    const StreamLayout::Place place = layout_.PlaceOf(first);
    if (takes_rows_) {
      const int64_t rows = std::min(layout_.WholeRowsAt(place), left / layout_.row_length());
      if (rows > 0) return RunRows(place, rows);
      left = std::min(left, place.left);
    }
    if (takes_bands_) {
      const int64_t rows = std::min(layout_.WholeRowsAt(place), left / layout_.row_length());
      if (rows * size_ >= kCacheLine) return RunBand(place);
      if (place.left < layout_.row_length()) left = std::min(left, place.left);
    }
    int64_t count = std::min({left, longest_, by_rows_ ? place.left : left});
    const int64_t step = kCacheLine / size_;
    if (count > step) count &= -step;
    const int64_t padded = std::max(count, step);

    LoopArguments arguments = ArgumentsFor(piece_, padded);
    arguments.repeated = repeated_;
    for (const Stream& stream : piece_.streams) {
      const bool in_place = count == padded && IsDirect(stream);
      arguments.data[stream.slot] = in_place ? layout_.Address(stream, place) : TileOf(stream);
      if (!in_place && stream.writes) arguments.streams = false;
      if (!in_place && stream.reads) CopyIn(stream, place, first, count, padded);
    }
    piece_.loop(arguments);
    for (const Stream& stream : piece_.streams) {
      if (stream.writes && arguments.data[stream.slot] == TileOf(stream)) {
        CopyOut(stream, place, first, count);
      }
    }
    return count;
  }

 private:
  static constexpr int64_t kMostElements = 8 * kCpuTileElements;

  DType DTypeOf(const Stream& stream) const {
    return piece_.call.tensor(stream.param, piece_.position).dtype;
  }

  bool LoopRepeatsLines() const {
    return piece_.call.op->promotion != Promotion::kNone &&
           (IsFloat(piece_.dtype) || piece_.has_integer_vectors);
  }

  // Whether whole rows can stay where they are, however short and odd their length.
  bool LoopTakesRows() const {
    if (!LoopRepeatsLines() || layout_.row_length() * size_ < kCacheLine) return false;
    const bool overlaps = layout_.row_length() * size_ % kCacheLine != 0;
    for (const Stream& stream : piece_.streams) {
      const int64_t stride = layout_.Stride(stream);
      if (DTypeOf(stream) != piece_.dtype || (stride != 0 && stride != 1)) return false;
      for (const Stream& input : piece_.streams) {
        if (overlaps && stream.writes && input.reads &&
            Address(piece_, stream, 0) == Address(piece_, input, 0)) {
          return false;
        }
      }
    }
    return true;
  }

  int64_t RunRows(const StreamLayout::Place& place, int64_t rows) {
    LoopArguments arguments = ArgumentsFor(piece_, layout_.row_length());
    std::fill_n(arguments.pitches, kMaxStreams, 0);
    for (const Stream& stream : piece_.streams) {
      if (layout_.Stride(stream) == 0) rows = std::min(rows, tile_ * size_ / kCacheLine);
    }
    arguments.rows = rows;
    for (const Stream& stream : piece_.streams) {
      std::byte*& data = arguments.data[stream.slot] = layout_.Address(stream, place);
      int64_t& pitch = arguments.pitches[stream.slot] = layout_.Pitch(stream);
      if (layout_.Stride(stream) != 0) continue;
      loops_.spread(data, pitch, size_, TileOf(stream), rows);
      data = TileOf(stream);
      pitch = kCacheLine;
      arguments.repeated |= 1U << stream.slot;
    }
    piece_.loop(arguments);
    return rows * layout_.row_length();
  }

  // Whether each stream lies along the rows, in whole lines, or is an input that is transposed.
  bool LoopTakesBands() const {
    const int64_t line = kCacheLine / size_;
    if (!IsFloat(piece_.dtype) || !LoopRepeatsLines()) return false;
    if (layout_.row_length() % line != 0 || tile_ < line * line) return false;
    return std::all_of(piece_.streams.begin(), piece_.streams.end(), [&](const Stream& stream) {
      return DTypeOf(stream) == piece_.dtype &&
             (layout_.Stride(stream) == 1 || (!stream.writes && layout_.Pitch(stream) == size_));
    });
  }

  // As many rows as use up a cache line of each transposed input.
  int64_t RunBand(const StreamLayout::Place& place) {
    const int64_t rows = kCacheLine / size_, widest = tile_ / rows / rows * rows;
    for (int64_t done = 0; done < layout_.row_length(); done += widest) {
      LoopArguments arguments = ArgumentsFor(piece_, std::min(widest, layout_.row_length() - done));
      std::fill_n(arguments.pitches, kMaxStreams, 0);
      arguments.rows = rows;
      arguments.prefetch = false;
      for (const Stream& stream : piece_.streams) {
        const int64_t step = layout_.Stride(stream) * size_, width = arguments.count * size_;
        std::byte* const data = layout_.Address(stream, place) + done * step;
        const bool is_transposed = step != size_;
        if (is_transposed)
          copies_.transpose({TileOf(stream), width, data, step, rows, width}, size_);
        arguments.data[stream.slot] = is_transposed ? TileOf(stream) : data;
        arguments.pitches[stream.slot] = is_transposed ? width : layout_.Pitch(stream);
      }
      piece_.loop(arguments);
    }
    return rows * layout_.row_length();
  }

  // Whether the elements of a tile are a fixed stride apart.
  bool IsOneRun(const Stream& stream) const { return by_rows_ || layout_.IsContiguous(stream); }

  bool IsDirect(const Stream& stream) const {
    return IsOneRun(stream) && layout_.Stride(stream) == 1 && DTypeOf(stream) == piece_.dtype &&
           !(stream.writes && Wraps(stream));
  }

  // Whether they are all one element, which the loop then takes from a single cache line.
  bool IsRepeated(const Stream& stream) const {
    return by_rows_ && layout_.Stride(stream) == 0 && LoopRepeatsLines();
  }

  bool Wraps(const Stream& stream) const {
    return piece_.common != piece_.dtype && piece_.common != DTypeOf(stream);
  }

  std::byte* TileOf(const Stream& stream) {
    return tiles_ + (&stream - piece_.streams.begin()) * tile_ * size_;
  }

  // Masks and narrow integers pass through tiles so often that they have vector loops.
  void Cast(Run<const std::byte> from, DType via, Run<std::byte> to, int64_t count) const {
    const bool is_plain = via == to.dtype && from.stride == 1 && to.stride == 1;
    const CastLoop loop = is_plain ? IntegerLoopsOn(piece_.isa).cast(from.dtype, via) : nullptr;
    loop != nullptr ? loop(from.data, to.data, count) : ConvertVia(loops_, from, via, to, count);
  }

  void CopyIn(const Stream& stream, const StreamLayout::Place& place, int64_t first, int64_t count,
              int64_t padded) {
    const DType dtype = DTypeOf(stream);
    std::byte* const tile = TileOf(stream);
    if (IsRepeated(stream)) {
      std::byte value[sizeof(double)];
      Convert(loops_, {layout_.Address(stream, place), dtype}, {value, piece_.dtype}, 1);
      return loops_.spread(value, 0, size_, tile, 1);
    }
    if (IsOneRun(stream)) {
      Cast({layout_.Address(stream, place), dtype, layout_.Stride(stream)}, piece_.dtype,
           {tile, piece_.dtype}, count);
    } else if (dtype == piece_.dtype) {
      Gather(stream, first, count, tile);
    } else {
      Gather(stream, first, count, packed_);
      Cast({packed_, dtype}, piece_.dtype, {tile, piece_.dtype}, count);
    }
    if (padded > count) std::memset(tile + count * size_, 0, (padded - count) * size_);
  }

  void CopyOut(const Stream& stream, const StreamLayout::Place& place, int64_t first,
               int64_t count) {
    const DType dtype = DTypeOf(stream);
    const DType via = Wraps(stream) ? piece_.common : dtype;
    const Run<const std::byte> tile{TileOf(stream), piece_.dtype};
    if (via == piece_.dtype) {
      Scatter(stream, first, count, tile.data);
    } else if (dtype != piece_.dtype && IsOneRun(stream)) {
      Cast(tile, via, {layout_.Address(stream, place), dtype, layout_.Stride(stream)}, count);
    } else {
      Cast(tile, via, {packed_, dtype}, count);
      Scatter(stream, first, count, packed_);
    }
  }

  // Rows of neighbours, or of one element repeated, have vector loops.
  void Gather(const Stream& stream, int64_t first, int64_t count, std::byte* packed) const {
    const int64_t stride = layout_.Stride(stream);
    if (stride != 0 && stride != 1) return layout_.Gather(stream, first, count, packed);
    const int size = SizeOf(DTypeOf(stream));
    layout_.ForEachSheet(stream, first, count, [&](const StreamLayout::Sheet& sheet, int64_t done) {
      const int64_t width = sheet.length * size;
      const ByteRows rows{packed + done * size, width, sheet.data, sheet.pitch, sheet.rows, width};
      stride == 0 ? copies_.fill(rows, size) : copies_.copy(rows);
    });
  }

  void Scatter(const Stream& stream, int64_t first, int64_t count, const std::byte* packed) const {
    if (layout_.Stride(stream) != 1) return layout_.Scatter(stream, first, count, packed);
    const int size = SizeOf(DTypeOf(stream));
    layout_.ForEachSheet(stream, first, count, [&](const StreamLayout::Sheet& sheet, int64_t done) {
      const int64_t width = sheet.length * size;
      copies_.copy({sheet.data, sheet.pitch, packed + done * size, width, sheet.rows, width,
                    piece_.streams_out});
    });
  }

  alignas(64) std::byte tiles_[kMaxStreams * kCpuTileElements * sizeof(double)];
  alignas(64) std::byte packed_[kMostElements * sizeof(double)];
  const Piece& piece_;
  const Loops& loops_;
  const CopyLoops& copies_;
  StreamLayout layout_;
  bool by_rows_;  // Rows are long enough for no tile to cross from one to the next.
  int size_;
  uint32_t repeated_ = 0;
  bool dense_;
  bool takes_rows_;
  bool takes_bands_;
  int64_t tile_;
  int64_t longest_;
};

}  // namespace

void RunTiled(const Piece& piece) {
  Tiles tiles(piece);
  if (tiles.dense()) return RunDense(piece);
  for (int64_t done = 0; done < piece.count;) {
    done += tiles.RunNext(piece.first + done, piece.count - done);
  }
}

}  // namespace opsnn::cpu
