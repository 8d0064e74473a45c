// An operator as the row engine runs it. Each piece of a row is summarised while it is in cache,
// the summaries are merged and settled into a few values, and the pieces are written from those.
#pragma once

#include "backend/cpu/rows/tile.h"

namespace opsnn::rows {

// A program's numbers for one block: an array for each field, with an element for each row.
struct Fields {
  double* data;
  int64_t pitch;
  double* operator[](int field) const { return data + field * pitch; }
};

// The methods that take a tile or a block are called from several threads.
class Program {
 public:
  Request request;
  int summary_fields = 0;  // They come first.
  int fields = 0;

  // The rest of the work: for a call with no elements, all of it.
  virtual void WriteForNothing() const {}
  // Numbers that the blocks leave for Conclude.
  virtual int64_t SharedCount(int64_t /*blocks*/) const { return 0; }
  // Before anything is written. May refuse the data.
  virtual void Begin() {}
  // In its place, from a device that has summed the weights of the labels and of the classes.
  virtual void BeginWith(double /*label_weight*/, double /*class_weight*/) {}
  virtual void Conclude(int64_t /*blocks*/) const {}
  double* shared = nullptr;

  // May use all the fields.
  virtual void Summarise(Tile& /*tile*/, Fields /*f*/) const {}

  // Takes in the summary of each row's next elements, which are `share` of the `size` so far.
  virtual void Merge(const Block& block, Fields into, Fields next, double /*share*/,
                     double /*size*/) const {
    for (int field = 0; field < summary_fields; ++field) {
      for (int64_t r = 0; r < block.count; ++r) into[field][r] += next[field][r];
    }
  }

  // Returns false if some row may have left the range of the vector loops. The block is then
  // summarised and settled once more, with the scales that ScaleFor gives; see Block::scales.
  virtual bool Settle(const Block& block, Fields f) const = 0;
  virtual double ScaleFor(const Block& /*block*/, Fields /*settled*/, int64_t /*r*/) const {
    return 0;
  }

  // Leaves the fields as they are.
  virtual void WritePiece(Tile& tile, Fields f) const = 0;
  // For a device that stores each piece once: changes in `piece`, which holds the rows' elements
  // from `first` on, what WriteRows would change in the whole output.
  virtual void MendPiece(const Block& /*block*/, Fields /*f*/, const TensorView& /*piece*/,
                         int64_t /*first*/) const {}
  // Writes what else belongs to the rows. It comes last, since it may lie where an input did.
  virtual void WriteRows(const Block& /*block*/, Fields /*f*/) const {}

 protected:
  ~Program() = default;
};

}  // namespace opsnn::rows
