// One order in which to walk all the streams of a list position, with as few axes as possible.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/axes.h"
#include "engine/streams.h"

namespace opsnn {

// kMemory follows the first written stream. kRowMajor is for kernels to which an element's number
// matters.
enum class WalkOrder { kMemory, kRowMajor };

// The operands are the streams' slots. Streams that are dense in the same order, channels-last say,
// end up with one axis.
using StreamAxes = Axes<kMaxStreams>;
StreamAxes AxesOfStreams(const Call& call, const Streams& streams, size_t position,
                         WalkOrder order);

// Those axes with the streams' addresses, which must be the host's.
class StreamLayout {
 public:
  // The position must not be empty.
  StreamLayout(const Call& call, const Streams& streams, size_t position,
               WalkOrder order = WalkOrder::kMemory);

  bool IsContiguous(const Stream& stream) const { return walks_[stream.slot].contiguous; }

  // Where each stream has element `first`, and how many elements follow it along the fastest axis.
  struct Place {
    int64_t index[kMaxRank];
    int64_t left;
  };
  Place PlaceOf(int64_t first) const;
  std::byte* Address(const Stream& stream, const Place& place) const;
  int64_t Stride(const Stream& stream) const { return axes_[0].strides[stream.slot]; }
  // In bytes, along the next axis.
  int64_t Pitch(const Stream& stream) const {
    return axes_.rank() > 1 ? axes_[1].strides[stream.slot] * walks_[stream.slot].element_size : 0;
  }
  // How many whole rows, a pitch apart, start at the place.
  int64_t WholeRowsAt(const Place& place) const {
    return place.index[0] > 0 ? 0 : axes_.rank() > 1 ? axes_[1].size - place.index[1] : 1;
  }
  int64_t row_length() const { return axes_[0].size; }

  // Rows along the fastest axis, `pitch` bytes apart.
  struct Sheet {
    std::byte* data;
    int64_t rows;
    int64_t length;
    int64_t pitch;
  };

  // Calls visit(sheet, elements done) until it has covered [first, first + count).
  template <class Visit>
  void ForEachSheet(const Stream& stream, int64_t first, int64_t count, const Visit& visit) const {
    for (int64_t done = 0; done < count;) {
      const Sheet sheet = SheetAt(stream, first + done, count - done);
      visit(sheet, done);
      done += sheet.rows * sheet.length;
    }
  }

  // Copy elements [first, first + count) of a stream to or from a packed buffer.
  void Gather(const Stream& stream, int64_t first, int64_t count, std::byte* packed) const;
  void Scatter(const Stream& stream, int64_t first, int64_t count, const std::byte* packed) const;

 private:
  struct Walk {
    std::byte* data;
    int element_size;
    bool contiguous;
  };

  Sheet SheetAt(const Stream& stream, int64_t first, int64_t most) const;

  StreamAxes axes_;
  Walk walks_[kMaxStreams];
};

}  // namespace opsnn
