// Cuts tensors of one shape into boxes that suit all their layouts, and shares those among cores.
#pragma once

#include <functional>

#include "backend/sim/core.h"

namespace opsnn::sim::movement {

// A tensor on its way into a core, or out of it.
struct Lane {
  int tensor;
  bool writes = false;
  // Along a sole axis, how many of the region's elements share one of its own. Such a coarse lane
  // is copied for several tiles at a time.
  int64_t per = 1;
};

// Tensors that are walked together. The first gives the shape, which is not empty.
struct Region {
  std::vector<Lane> lanes;
  double flops = 0;     // For each element. With none, the second lane is copied to the first.
  int64_t granule = 1;  // A sole axis may be cut only at its multiples.
  int64_t least = 1;    // Of a tile, if copies besides the lanes' would be small otherwise.
};

struct Tile {
  size_t region;
  GlobalBox box;

  const Span& span(size_t axis) const { return box.spans()[axis]; }
  GlobalBox Of(const Lane& lane) const;
};

struct QueueNeed {
  std::string name;
  DType dtype;
  int64_t elements;
  bool is_single = false;  // It has one buffer, whatever the plan says.
};

class TileGrid {
 public:
  // A tile has at most `most` elements, or one granule. The regions must outlive the grid.
  TileGrid(const GlobalTensors& tensors, std::span<const Region> regions, int64_t most,
           int64_t cores, int64_t block_bytes);

  const Region& region(size_t r) const { return regions_[r]; }
  int64_t elements() const { return elements_; }
  int64_t tiles() const { return tiles_; }
  int64_t cores() const { return cores_; }
  int64_t largest() const { return largest_; }
  int64_t block_bytes() const { return block_bytes_; }
  // The most indexes that a tile has of one axis of the first region.
  int64_t extent(size_t axis) const { return cuts_[0][axis].tile; }
  // A smaller tile would make copies that are short or scattered.
  int64_t least() const { return least_; }

  // Lane k of every region uses queue k.
  const std::vector<QueueNeed>& queues() const { return queues_; }

  // Each core has a stretch of the tiles, with about as many elements as any other.
  void ForEachTile(int64_t core, const std::function<void(const Tile&)>& visit) const;

 private:
  struct Cuts {
    int64_t size;
    int64_t block = 1;  // So many indexes give every lane whole blocks.
    int64_t tile = 1;
    int64_t last = 0;  // Where the last tile starts.
  };

  std::vector<Cuts> CutsOf(const GlobalTensors& tensors, const Region& region, int64_t most);

  std::span<const Region> regions_;
  std::vector<std::vector<Cuts>> cuts_;  // By region and axis.
  std::vector<QueueNeed> queues_;
  int64_t cores_, block_bytes_, elements_ = 0, tiles_ = 0, largest_ = 0, least_ = 1;
};

// These two give a buffer the dtype of a tensor, which may be narrower than its queue's.
Buffer AcquireFor(Core& core, int64_t queue, int tensor);
Buffer LoadBox(Core& core, int64_t queue, const GlobalBox& box);

// The operands are the region's lanes, each dense and of the tile's shape.
using TileArithmetic = std::function<void(const Tile&, std::span<const Core::Operand>)>;

// CopyIn, Compute and CopyOut for each of the core's tiles. An input that is broadcast stays in its
// buffer for as long as the tiles need the same elements.
void MapTiles(Core& core, const TileGrid& grid, const TileArithmetic& arithmetic);

// One operand's view of some axes, as one.
template <size_t kOperands>
GlobalAxis Joined(const Axes<kOperands>& axes, size_t operand, int first = 0) {
  GlobalAxis joined;
  for (int k = first; k < axes.rank(); ++k) joined.Add(axes[k].size, {axes[k].strides[operand]});
  joined.Merge();
  return joined;
}

// The same with an axis for each, as far as a box has axes.
template <size_t kOperands>
std::vector<GlobalAxis> Separate(const Axes<kOperands>& axes, size_t operand) {
  const int slowest = std::min(axes.rank(), kMostBoxAxes) - 1;
  std::vector<GlobalAxis> separate = {Joined(axes, operand, slowest)};
  for (int k = slowest - 1; k >= 0; --k) {
    separate.push_back(PlainAxis(axes[k].size, axes[k].strides[operand]));
  }
  return separate;
}

inline GlobalAxis RowMajorAxis(const TensorView& view) { return JoinedAxis(view, ~0U); }

}  // namespace opsnn::sim::movement
