// A bit for each item of a sequence. Threads mark tiles of items; once those are counted, each tile
// knows where its marked items go, and threads can write them in any order.
#pragma once

#include "backend/cpu/reductions/flat.h"
#include "core/shape.h"

namespace opsnn::cpu {

class Marks {
 public:
  static int64_t TilesOf(int64_t items) { return CeilDiv(items, kFlatTile); }
  static int64_t BytesFor(int64_t items) {
    return RoundUp((TilesOf(items) * (kWords + 1) + 1) * 8, kCacheLine);
  }

  Marks(std::byte* scratch, int64_t items)
      : items_(items),
        words_(reinterpret_cast<uint64_t*>(scratch)),
        before_(reinterpret_cast<int64_t*>(words_ + TilesOf(items) * kWords)) {}

  int64_t LengthOf(int64_t tile) const { return std::min(kFlatTile, items_ - tile * kFlatTile); }

  // From a byte for each item of the tile. Any but 0 marks it.
  void Set(int64_t tile, const std::byte* flags) const;
  // Once every tile is set. Returns the number of marks.
  int64_t Count() const;

  int64_t Before(int64_t tile) const { return before_[tile]; }
  // For each place of a whole tile: the number, from 0, of the last mark up to there.
  void Number(int64_t tile, int64_t* numbers) const;
  // Lists the tile's marked items, numbering its first item `origin`, and returns how many.
  int64_t List(int64_t tile, int64_t origin, int64_t* places) const;
  // The first marked item of any later tile, or else the number of items.
  int64_t FirstAfter(int64_t tile) const;

 private:
  static constexpr int64_t kWords = kFlatTile / 64;

  int64_t items_;
  uint64_t* words_;
  int64_t* before_;  // By tile, and then the total.
};

}  // namespace opsnn::cpu
