// One order in which to walk all the streams of a list position, with as few axes as possible.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/streams.h"

namespace opsnn {

// Of 1, 2, 4 or 8 bytes each. Strides count elements.
void CopyElements(int size, std::byte* to, int64_t to_stride, const std::byte* from,
                  int64_t from_stride, int64_t count);

// Axes are sorted by the strides of the first written stream, then merged where every stream
// allows it. Operands that are dense in the same order, channels-last say, end up with one axis.
// Elements are numbered along this walk.
class Layout {
 public:
  // kRowMajor leaves the axes unsorted, for kernels to which an element's number matters.
  enum class Order { kMemory, kRowMajor };

  // The position must not be empty.
  Layout(const Call& call, const Streams& streams, size_t position, Order order = Order::kMemory);

  bool IsContiguous(const Stream& stream) const { return walks_[stream.slot].contiguous; }

  // The length of the runs in which a stream's elements are neighbours.
  int64_t RunLength(const Stream& stream) const;

  // Where each stream has element `first`, and how many elements follow it along the fastest axis.
  struct Place {
    int64_t index[kMaxRank];
    int64_t left;
  };
  Place PlaceOf(int64_t first) const;
  std::byte* Address(const Stream& stream, const Place& place) const;
  int64_t Stride(const Stream& stream) const { return walks_[stream.slot].strides[0]; }
  // In bytes, along the next axis.
  int64_t Pitch(const Stream& stream) const {
    return rank_ > 1 ? walks_[stream.slot].strides[1] * walks_[stream.slot].element_size : 0;
  }
  // How many whole rows, a pitch apart, start at the place.
  int64_t WholeRowsAt(const Place& place) const {
    return place.index[0] > 0 ? 0 : rank_ > 1 ? dims_[1] - place.index[1] : 1;
  }
  int64_t row_length() const { return dims_[0]; }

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
    int64_t strides[kMaxRank];
  };

  Sheet SheetAt(const Stream& stream, int64_t first, int64_t most) const;

  int rank_ = 0;
  int64_t dims_[kMaxRank];  // The fastest axis comes first.
  Walk walks_[kMaxStreams];
};

}  // namespace opsnn
