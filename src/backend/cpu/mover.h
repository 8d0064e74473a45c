// Copies a rectangle of elements by the best means that its strides and dtypes allow.
#pragma once

#include "backend/cpu/convert.h"
#include "backend/cpu/copy_loops.h"
#include "core/settings.h"
#include "engine/copy.h"
#include "tiling/cpu_copy.h"

namespace opsnn::cpu {

// Elements `stride` apart, in rows that are `pitch` elements apart.
template <class Byte>
struct Sheet {
  Byte* data;
  DType dtype;
  int64_t stride = 1;
  int64_t pitch = 0;

  Sheet At(int64_t row, int64_t column) const {
    return {data + (row * pitch + column * stride) * SizeOf(dtype), dtype, stride, pitch};
  }
  Run<Byte> Row() const { return {data, dtype, stride}; }
  Run<Byte> Column() const { return {data, dtype, pitch}; }
};
using Source = Sheet<const std::byte>;
using Target = Sheet<std::byte>;

inline bool StreamsOut(const Settings& settings, int64_t bytes_written) {
  return bytes_written >= kStreamingBytes && settings.enabled(Switch::kStreamingStores);
}

// For one thread. What it wrote is visible to others once it is destroyed.
class Mover {
 public:
  // `bytes_written` is that of the whole call.
  explicit Mover(const Settings& settings, int64_t bytes_written = 0)
      : loops_(LoopsFor(settings.isa)),
        copies_(CopyLoopsFor(settings.isa)),
        streaming_(StreamsOut(settings, bytes_written)),
        transposes_(settings.enabled(Switch::kBlockedTranspose)),
        prefetches_(settings.enabled(Switch::kPrefetch)) {}
  Mover(const Mover&) = delete;
  Mover& operator=(const Mover&) = delete;
  ~Mover() {
    if (streaming_) copies_.fence();
  }

  // The two must lie apart. Elements of one dtype keep every bit.
  void Copy(const Source& from, const Target& to, int64_t rows, int64_t columns) const {
    if (from.dtype != to.dtype || from.stride != 1 || to.stride != 1) {
      return Rearrange(from, to, rows, columns);
    }
    copies_.copy(BytesOf(from.data, from.pitch, to, rows, columns));
  }

  // Likewise, from rows that start at these offsets, in bytes.
  void Gather(const Source& from, const int64_t* offsets, const Target& to, int64_t rows,
              int64_t columns) const;

  // Elements [first, end) of a move. `from` is null for a fill, and `value` has the dtype of `to`.
  void Copy(const Move& move, const TensorView* from, const TensorView& to, const std::byte* value,
            int64_t first, int64_t end) const;

  void Prefetch(const std::byte* start, int64_t bytes) const {
    if (!prefetches_) return;
    for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(start + at);
  }

 private:
  ByteRows BytesOf(const std::byte* from, int64_t from_pitch, const Target& to, int64_t rows,
                   int64_t columns) const {
    const int size = SizeOf(to.dtype);
    return {to.data, to.pitch * size, from,       from_pitch * size,
            rows,    columns * size,  streaming_, prefetches_};
  }

  void Rearrange(const Source& from, const Target& to, int64_t rows, int64_t columns) const;
  void Transpose(const Source& from, const Target& to, int64_t rows, int64_t columns) const;
  void ConvertAndStream(const Source& from, const Target& to, int64_t count) const;

  const Loops& loops_;
  const CopyLoops& copies_;
  bool streaming_;
  bool transposes_;
  bool prefetches_;
};

}  // namespace opsnn::cpu
