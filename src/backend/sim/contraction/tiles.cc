#include "backend/sim/contraction/tiles.h"

#include "backend/cpu/convert.h"

namespace opsnn::sim {
namespace {

int LoopsBefore(const Contraction& problem, int role) {
  return static_cast<int>(std::ranges::count_if(
      problem.loops, [=](const Contraction::Loop& loop) { return loop.role < role; }));
}

}  // namespace

TileGrid::TileGrid(const LoopRanges& whole, const LoopSizes& tile, int first, int end)
    : whole_(whole), tile_(tile), first_(first), end_(end) {
  for (int l = first; l < end; ++l) count_ *= CeilDiv(whole[l].count, tile[l]);
}

TileGrid::TileGrid(const LoopRanges& whole, const LoopSizes& tile, const Contraction& problem,
                   Contraction::Role role)
    : TileGrid(whole, tile, LoopsBefore(problem, role), LoopsBefore(problem, role + 1)) {}

void TileGrid::Place(int64_t number, LoopRanges& ranges) const {
  for (int l = end_ - 1; l >= first_; --l) {
    const int64_t count = CeilDiv(whole_[l].count, tile_[l]), done = number % count * tile_[l];
    ranges[l] = {whole_[l].first + done, std::min(tile_[l], whole_[l].count - done)};
    number /= count;
  }
}

int64_t VolumeOf(const LoopRanges& ranges, int end) {
  int64_t volume = 1;
  for (int l = 0; l < end; ++l) volume *= ranges[l].count;
  return volume;
}

LoopView LoopView::Dense(const Buffer& buffer, const LoopRanges& ranges, int end) {
  LoopView view{buffer};
  int64_t stride = 1;
  for (int l = end - 1; l >= 0; stride *= ranges[l--].count) view.strides[l] = stride;
  view.origin = -view.OffsetOf(ranges);
  return view;
}

int64_t LoopView::OffsetOf(const LoopRanges& ranges) const {
  int64_t offset = origin;
  for (int l = 0; l < kMostLoops; ++l) offset += ranges[l].first * strides[l];
  return offset;
}

MatrixOperand LoopView::AsMatrices(const Contraction& problem, const LoopRanges& ranges,
                                   Contraction::Role rows, Contraction::Role columns) const {
  MatrixOperand operand{buffer.From(OffsetOf(ranges))};
  for (int l = problem.loop_count() - 1; l >= 0; --l) {
    const Contraction::Role role = problem.loops[l].role;
    if (role == Contraction::kBatch) operand.batch.Add(ranges[l].count, {strides[l]});
    if (role == rows) operand.rows.Add(ranges[l].count, {strides[l]});
    if (role == columns) operand.columns.Add(ranges[l].count, {strides[l]});
  }
  return operand;
}

void LoopView::Gather(LocalElements from, const LoopRanges& ranges,
                      std::span<const Contraction::Index> loops, LocalElements to,
                      const Settings& settings) const {
  Axes<1> walk;
  for (size_t k = loops.size(); k-- > 0;) {
    walk.Add(ranges[loops[k].loop].count, {strides[loops[k].loop]});
  }
  walk.Merge();
  const std::byte* const first = from.data + OffsetOf(ranges) * SizeOf(from.dtype);
  walk.ForEachRun(0, walk.size(), [&](auto at, int64_t done, int64_t length) {
    cpu::Convert(cpu::LoopsFor(settings.isa),
                 {first + at[0] * SizeOf(from.dtype), from.dtype, walk[0].strides[0]},
                 {to.data + done * SizeOf(to.dtype), to.dtype}, length);
  });
}

OperandTile::OperandTile(const Contraction::Operand& operand, int tensor, const LoopRanges& ranges,
                         const HardwareProfile& profile)
    : box(tensor) {
  Reach reaches[kMostBoxAxes];
  for (size_t k = 0; k < operand.axes.size(); ++k) {
    const Reach& reach = reaches[k] = ReachOf(operand, operand.axes[k], ranges, profile);
    const auto before = [&](int64_t index) {
      return std::clamp<int64_t>(CeilQuotient(index - reach.first, reach.step), 0, reach.count);
    };
    const int64_t low = before(0), high = before(operand.axes[k].size);
    box.Add({high > low ? reach.first + low * reach.step : 0, high - low, reach.step, low,
             reach.count - high});
  }
  int64_t start = 0, pitch = 1;
  for (size_t k = operand.axes.size(); k-- > 0; pitch *= reaches[k].count) {
    const Contraction::Index& index = operand.axes[k];
    start += reaches[k].origin * pitch;
    view.strides[index.loop] = reaches[k].per_loop * pitch;
    if (index.tap >= 0) view.strides[index.tap] = reaches[k].per_tap * pitch;
  }
  view.origin = start - view.OffsetOf(ranges);
}

int64_t QueueElements(const Contraction::Operand& operand, const LoopSizes& tile,
                      const HardwareProfile& profile) {
  return static_cast<int64_t>(std::min(RoomFor(operand, tile, profile), 0x1p50));
}

}  // namespace opsnn::sim
