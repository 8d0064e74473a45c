#include "backend/cpu/mover.h"

namespace opsnn::cpu {
namespace {

using enum Move::Operand;

// Rows shorter than this are better taken a column at a time, in bands that stay in L1.
constexpr int64_t kShortRow = 12;
constexpr int64_t kBandRows = 256;

constexpr int64_t kStagedBytes = 2048;

// Cuts [0, count) into steps, and lets the last take a remainder of less than `least`.
int64_t NextStep(int64_t done, int64_t count, int64_t step, int64_t least) {
  return count - done < step + least ? count - done : step;
}

}  // namespace

void Mover::Gather(const Source& from, const int64_t* offsets, const Target& to, int64_t rows,
                   int64_t columns) const {
  if (from.dtype == to.dtype && from.stride == 1 && to.stride == 1) {
    return copies_.gather(BytesOf(from.data, 0, to, rows, columns), offsets);
  }
  for (int64_t row = 0; row < rows; ++row) {
    Rearrange({from.data + offsets[row], from.dtype, from.stride}, to.At(row, 0), 1, columns);
  }
}

void Mover::Rearrange(const Source& from, const Target& to, int64_t rows, int64_t columns) const {
  const int size = SizeOf(from.dtype);
  const bool packs = to.stride == 1 && from.dtype == to.dtype;
  const bool resamples = packs && (size == 2 || size == 4);
  if (resamples && from.stride == 0 && from.pitch == 1 && columns == 2 && to.pitch == 2) {
    return copies_.resample(from.data, to.data, 2 * rows, size, 1);
  }
  if (packs && size == 4 && from.pitch == 1 && columns == 2 && to.pitch == 2) {
    return copies_.interleave(from.data, from.At(0, 1).data, to.data, rows);
  }
  if (packs && from.stride == 0) {
    return copies_.fill(BytesOf(from.data, from.pitch, to, rows, columns), size);
  }
  if (transposes_ && to.stride == 1 && from.pitch == 1 && std::abs(from.stride) > 1 &&
      std::min(rows, columns) * size >= kLeastTransposedBytes) {
    return Transpose(from, to, rows, columns);
  }
  if (columns < std::min(rows, kShortRow)) {
    for (int64_t row = 0; row < rows; row += kBandRows) {
      for (int64_t column = 0; column < columns; ++column) {
        Convert(loops_, from.At(row, column).Column(), to.At(row, column).Column(),
                std::min(kBandRows, rows - row));
      }
    }
    return;
  }
  const bool streams = streaming_ && to.stride == 1 && columns * SizeOf(to.dtype) >= kStagedBytes;
  for (int64_t row = 0; row < rows; ++row) {
    if (resamples && (from.stride == -1 || (from.stride >= 2 && from.stride <= 4))) {
      copies_.resample(from.At(row, 0).data, to.At(row, 0).data, columns, size, 2 * from.stride);
    } else if (streams) {
      ConvertAndStream(from.At(row, 0), to.At(row, 0), columns);
    } else {
      Convert(loops_, from.At(row, 0).Row(), to.At(row, 0).Row(), columns);
    }
  }
}

void Mover::ConvertAndStream(const Source& from, const Target& to, int64_t count) const {
  const int size = SizeOf(to.dtype);
  const int64_t head = -reinterpret_cast<uintptr_t>(to.data) % kCacheLine;
  int64_t done = head / size;
  Convert(loops_, from.Row(), to.Row(), done);

  const bool widens = from.dtype == kBfloat16 && to.dtype == kFloat32;
  const bool narrows = from.dtype == kFloat32 && to.dtype == kBfloat16;
  if ((widens || narrows) && from.stride == 1 && head % size == 0) {
    const int64_t body = (count - done) / kLoopStep * kLoopStep;
    copies_.stream_bfloat16(widens, from.At(0, done).data, to.At(0, done).data, body, prefetches_);
    done += body;
  }

  alignas(kCacheLine) std::byte staged[kStagedBytes];
  for (int64_t length = 0; done < count; done += length) {
    length = std::min(kStagedBytes / size, count - done);
    if (from.stride == 1) Prefetch(from.At(0, done + length).data, length * SizeOf(from.dtype));
    Convert(loops_, from.At(0, done).Row(), {staged, to.dtype}, length);
    copies_.copy(BytesOf(staged, 0, to.At(0, done), 1, length));
  }
}

// Tile by tile, so that both sides are visited in runs of several lines.
void Mover::Transpose(const Source& from, const Target& to, int64_t rows, int64_t columns) const {
  constexpr int64_t kTileRows = 64, kTileBytes = 256;
  // The extra line keeps rows in different cache sets, and has room for a remainder.
  constexpr int64_t kStagedPitch = kTileBytes + kCacheLine;
  alignas(kCacheLine) std::byte staged[(2 * kTileRows + kLeastTransposedBytes) * kStagedPitch];
  const int size = SizeOf(from.dtype);
  const int64_t least = kLeastTransposedBytes / size;
  const bool direct = from.dtype == to.dtype && !streaming_;
  for (int64_t row = 0, height = 0; row < rows; row += height) {
    height = NextStep(row, rows, size > 2 ? kTileRows : 2 * kTileRows, least);
    for (int64_t column = 0, width = 0; column < columns; column += width) {
      width = NextStep(column, columns, kTileBytes / size, least);
      const Target place = to.At(row, column), tile{staged, from.dtype, 1, kStagedPitch / size};
      if (streaming_) {
        const bool wraps = column + width == columns;
        const Source next = from.At(wraps ? row + height : row, wraps ? 0 : column + width);
        for (int64_t k = 0; k < width; ++k) Prefetch(next.At(0, k).data, height * size);
      }
      copies_.transpose(
          BytesOf(from.At(row, column).data, from.stride, direct ? place : tile, height, width),
          size);
      if (!direct) Copy({staged, tile.dtype, 1, tile.pitch}, place, height, width);
    }
  }
}

void Mover::Copy(const Move& move, const TensorView* from, const TensorView& to,
                 const std::byte* value, int64_t first, int64_t end) const {
  const auto &across = move.sheets.across().strides, &down = move.sheets.down().strides;
  const Source filler{value, to.dtype, 0, 0};
  // Views that start at one address are the same: any other overlap has been refused.
  const bool in_place = from != nullptr && from->data() == to.data();
  if (first == end || (in_place && !move.triangular)) return;

  if (from != nullptr && !move.triangular && move.sheets.down().size == 1) {
    return Copy(
        {ElementAt(*from, move.origin[kFrom] + first * across[kFrom]), from->dtype, across[kFrom]},
        {ElementAt(to, move.origin[kTo] + first * across[kTo]), to.dtype, across[kTo]}, 1,
        end - first);
  }

  move.sheets.ForEach(first, end, [&](const auto& at, int64_t rows, int64_t columns) {
    const Target target{ElementAt(to, move.origin[kTo] + at[kTo]), to.dtype, across[kTo],
                        down[kTo]};
    if (from == nullptr) return Copy(filler, target, rows, columns);
    const Source source{ElementAt(*from, move.origin[kFrom] + at[kFrom]), from->dtype,
                        across[kFrom], down[kFrom]};
    if (!move.triangular) return Copy(source, target, rows, columns);

    for (int64_t row = 0; row < rows; ++row) {
      const auto write = [&](bool kept, int64_t column, int64_t count) {
        if (count == 0 || (kept && in_place)) return;
        Copy(kept ? source.At(row, column) : filler, target.At(row, column), 1, count);
      };
      // The level changes sign at most once in a row.
      const int64_t level = move.origin[kLevel] + at[kLevel] + row * down[kLevel];
      const bool starts_kept = level >= 0, turns = across[kLevel] == (starts_kept ? -1 : 1);
      const int64_t turn = turns ? std::min(starts_kept ? level + 1 : -level, columns) : columns;
      write(starts_kept, 0, turn);
      write(!starts_kept, turn, columns - turn);
    }
  });
}

}  // namespace opsnn::cpu
