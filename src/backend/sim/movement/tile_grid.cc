#include "backend/sim/movement/tile_grid.h"

#include <bit>

#include "core/shape.h"

namespace opsnn::sim::movement {
namespace {

// Whether two boxes hold the same elements, since they differ only in where they start along axes
// of stride 0.
bool HoldTheSame(const GlobalTensor& tensor, const GlobalBox& a, const GlobalBox& b) {
  if (a.tensor != b.tensor) return false;
  for (size_t k = 0; k < tensor.axes.size(); ++k) {
    const bool repeats = tensor.axes[k].rank() == 1 && tensor.axes[k][0].strides[0] == 0;
    const Span &ours = a.spans()[k], &theirs = b.spans()[k];
    if (ours.count != theirs.count || (ours.first != theirs.first && !repeats)) return false;
  }
  return true;
}

// The buffer that one queue is using, which may serve several tiles.
class LaneBuffer {
 public:
  LaneBuffer(Core& core, int64_t queue, const QueueNeed& need)
      : core_(core), queue_(queue), bytes_(need.elements * SizeOf(need.dtype)) {}

  Core::Operand For(const Lane& lane, const Tile& tile) {
    const GlobalTensor& tensor = core_.tensor(lane.tensor);
    GlobalBox box = tile.Of(lane);
    const int64_t count = box.count(), first = box.spans()[0].first;
    int64_t skipped = 0;
    if (lane.per > 1) {
      const int64_t capacity = bytes_ / SizeOf(tensor.dtype);
      if (box_ &&
          (box_->tensor != lane.tensor || first + count > box_->spans()[0].first + capacity))
        Leave();
      if (box_) skipped = first - box_->spans()[0].first;
      box = {lane.tensor, first - skipped,
             lane.writes ? skipped + count : std::min(capacity, tensor.size() - first + skipped)};
    } else if (box_ && !HoldTheSame(tensor, *box_, box)) {
      Leave();
    }
    if (!box_)
      buffer_ = lane.writes ? AcquireFor(core_, queue_, lane.tensor) : LoadBox(core_, queue_, box);
    box_ = box;
    writes_ = lane.writes;
    return {buffer_.From(skipped), lane.writes, count};
  }

  void Leave() {
    if (box_) writes_ ? core_.Store(*box_, buffer_) : core_.Release(buffer_);
    box_.reset();
  }

 private:
  Core& core_;
  int64_t queue_, bytes_;
  std::optional<GlobalBox> box_;  // What it holds.
  Buffer buffer_{};
  bool writes_ = false;
};

}  // namespace

GlobalBox Tile::Of(const Lane& lane) const {
  if (lane.per > 1) {
    return {lane.tensor, span(0).first / lane.per, CeilDiv(span(0).count, lane.per)};
  }
  GlobalBox own = box;
  own.tensor = lane.tensor;
  return own;
}

TileGrid::TileGrid(const GlobalTensors& tensors, std::span<const Region> regions, int64_t most,
                   int64_t cores, int64_t block_bytes)
    : regions_(regions), cores_(cores), block_bytes_(block_bytes) {
  std::vector<int64_t> bytes;
  for (const Region& region : regions) {
    int64_t volume = 1, tiles = 1;
    for (const Cuts& cuts : cuts_.emplace_back(CutsOf(tensors, region, most))) {
      volume *= cuts.tile;
      tiles *= CeilDiv(cuts.size, cuts.tile);
    }
    elements_ += tensors[region.lanes[0].tensor].size();
    tiles_ += tiles;
    largest_ = std::max(largest_, volume);
    for (size_t k = 0; k < region.lanes.size(); ++k) {
      const GlobalTensor& tensor = tensors[region.lanes[k].tensor];
      if (k == queues_.size()) {
        const bool is_update = region.lanes[k].writes && tensor.role == GlobalTensor::Role::kInOut;
        queues_.push_back({tensor.name + (is_update ? "'" : ""), tensor.dtype});
        bytes.push_back(0);
      }
      const int64_t per = region.lanes[k].per,
                    spare = per > 1 ? std::min(volume, kSmallCopyBytes) : 0;
      bytes[k] = std::max(bytes[k], CeilDiv(volume, per) * SizeOf(tensor.dtype) + spare);
      if (SizeOf(tensor.dtype) > SizeOf(queues_[k].dtype)) queues_[k].dtype = tensor.dtype;
      queues_[k].elements = CeilDiv(bytes[k], SizeOf(queues_[k].dtype));
    }
  }
}

std::vector<TileGrid::Cuts> TileGrid::CutsOf(const GlobalTensors& tensors, const Region& region,
                                             int64_t most) {
  std::vector<Cuts> all;
  for (const GlobalAxis& axis : tensors[region.lanes[0].tensor].axes) {
    all.push_back({axis.size(), region.granule});
  }
  // A lane's run goes on from one axis into the next until it fills a block.
  for (const Lane& lane : region.lanes) {
    const GlobalTensor& tensor = tensors[lane.tensor];
    const int64_t size = SizeOf(tensor.dtype), block = CeilDiv(block_bytes_, size) * lane.per;
    least_ = std::max({least_, region.least, 4 * kSmallCopyBytes / size});
    for (int64_t run = 1; run < block;) {
      const auto next = std::ranges::find_if(tensor.axes, [&](const GlobalAxis& axis) {
        return all.size() == 1 || (axis.size() > 1 && std::abs(axis[0].strides[0]) == run);
      });
      if (next == tensor.axes.end()) break;
      Cuts& cuts = all[next - tensor.axes.begin()];
      cuts.block = std::max<int64_t>(cuts.block, std::bit_ceil<uint64_t>(CeilDiv(block, run)));
      run = all.size() == 1 ? block : run * std::min((*next)[0].size, block);
    }
  }

  // First what whole blocks need, with room to lengthen a short tail. The fastest axes get the
  // rest.
  int64_t volume = 1, wanted = 1;
  for (size_t k = all.size(); k-- > 0;) {
    Cuts& cuts = all[k];
    const bool has_tail = all.size() > 1 && cuts.size % cuts.block != 0;
    const int64_t needed = std::min(cuts.size, cuts.block * (has_tail ? 2 : 1));
    wanted *= needed;
    cuts.tile = std::min(needed, RoundUp(most / volume - region.granule + 1, region.granule));
    cuts.tile = std::max(cuts.tile, std::min(region.granule, cuts.size));
    volume *= cuts.tile;
  }
  least_ = std::max(least_, wanted);
  for (size_t k = all.size(); k-- > 0;) {
    Cuts& cuts = all[k];
    volume /= cuts.tile;
    const int64_t room = most / volume;
    if (room < cuts.size) {
      const int64_t whole = std::max(room - room % cuts.block, cuts.tile);
      const int64_t even = RoundUp(CeilDiv(cuts.size, CeilDiv(cuts.size, whole)), cuts.block);
      cuts.tile = std::clamp(even, cuts.tile, whole);
      break;
    }
    volume *= cuts.tile = cuts.size;
  }
  for (Cuts& cuts : all) {
    cuts.last = (cuts.size - 1) / cuts.tile * cuts.tile;
    const bool is_short = all.size() > 1 && cuts.last > 0 && cuts.size - cuts.last < cuts.block;
    if (is_short && cuts.tile >= 2 * cuts.block) cuts.last -= cuts.block;
  }
  return all;
}

void TileGrid::ForEachTile(int64_t core, const std::function<void(const Tile&)>& visit) const {
  // Elements are numbered tile after tile, and a tile belongs to the core that has its first.
  const bool one_each = tiles_ <= cores_;
  if (core >= std::min(tiles_, cores_)) return;
  const auto start_of = [&](int64_t c) {
    return static_cast<int64_t>(__int128{elements_} * c / cores_);
  };
  const int64_t first = one_each ? 0 : start_of(core),
                end = one_each ? elements_ : start_of(core + 1);
  int64_t number = 0, region_start = 0;
  Span spans[kMostBoxAxes];
  for (size_t r = 0; r < cuts_.size() && region_start < end; ++r) {
    const std::vector<Cuts>& all = cuts_[r];
    // The axes before k are settled, and leave `count` elements from number `start` on.
    const auto walk = [&](const auto& self, size_t k, int64_t start, int64_t count) -> void {
      if (k == all.size()) {
        if (one_each ? number++ != core : start < first) return;
        Tile tile{r, GlobalBox(regions_[r].lanes[0].tensor)};
        for (size_t axis = 0; axis < k; ++axis) tile.box.Add(spans[axis]);
        return visit(tile);
      }
      const auto& [size, block, length, last] = all[k];
      const int64_t each = count / size;
      int64_t at = std::min(std::max<int64_t>(first - start, 0) / each / length * length, last);
      for (int64_t next = 0; at < size && start + at * each < end; at = next) {
        next = at == last ? size : std::min(at + length, last);
        spans[k] = {at, next - at};
        self(self, k + 1, start + at * each, (next - at) * each);
      }
    };
    int64_t count = 1;
    for (const Cuts& cuts : all) count *= cuts.size;
    if (region_start + count > first) walk(walk, 0, region_start, count);
    region_start += count;
  }
}

Buffer AcquireFor(Core& core, int64_t queue, int tensor) {
  return core.local().Acquire(queue, core.tensor(tensor).dtype);
}

Buffer LoadBox(Core& core, int64_t queue, const GlobalBox& box) {
  const Buffer buffer = AcquireFor(core, queue, box.tensor);
  core.CopyIn(buffer, box);
  return core.Passed(buffer);
}

void MapTiles(Core& core, const TileGrid& grid, const TileArithmetic& arithmetic) {
  std::vector<LaneBuffer> buffers;
  for (const QueueNeed& queue : grid.queues()) buffers.emplace_back(core, buffers.size(), queue);
  std::vector<Core::Operand> operands;
  grid.ForEachTile(core.index(), [&](const Tile& tile) {
    const Region& region = grid.region(tile.region);
    if (region.flops == 0)
      return core.CopyOut(tile.box, buffers[1].For(region.lanes[1], tile).buffer);
    operands.clear();
    for (size_t k = 0; k < region.lanes.size(); ++k)
      operands.push_back(buffers[k].For(region.lanes[k], tile));
    if (core.Compute(operands, tile.box.count(), region.flops)) arithmetic(tile, operands);
    for (size_t k = 0; k < region.lanes.size(); ++k) {
      if (region.lanes[k].writes && region.lanes[k].per == 1) buffers[k].Leave();
    }
  });
  for (LaneBuffer& buffer : buffers) buffer.Leave();
}

}  // namespace opsnn::sim::movement
