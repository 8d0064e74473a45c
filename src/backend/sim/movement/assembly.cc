// Puts each tile of a dense tensor together from the parts of several moves that land in it.
#include "backend/cpu/convert.h"
#include "backend/sim/movement/copy.h"
#include "core/shape.h"

namespace opsnn::sim::movement {
namespace {

// Each tile visits every move.
constexpr size_t kMostAssembledMoves = 32;

struct AssembledPart {
  GlobalAxis places;  // In the target. They rise with the elements' numbers.
  int64_t origin;
  int source = -1;

  int64_t CountBefore(int64_t place) const {
    int64_t low = 0;
    for (int64_t high = places.size(); low < high;) {
      const int64_t middle = low + (high - low) / 2;
      if (origin + places.OffsetsOf(middle)[0] < place) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

void AssembleTile(Core& core, const Tile& tile, std::span<const AssembledPart> parts,
                  const Element& filler) {
  const Span& span = tile.span(0);
  const cpu::Loops& loops = cpu::LoopsFor(core.machine().settings.isa);
  Core::Operand both[2] = {{core.local().Acquire(0), true, span.count}};
  for (const AssembledPart& part : parts) {
    const int64_t first = part.CountBefore(span.first);
    const int64_t count = part.CountBefore(span.first + span.count) - first;
    if (count == 0) continue;
    const bool fills = part.source < 0;
    if (!fills) {
      const int64_t early = first % core.machine().profile.block_bytes;
      both[1] = {LoadBox(core, 1, {part.source, first - early, early + count}).From(early)};
    }
    if (core.Compute({both, fills ? 1U : 2U}, count, 2)) {
      const Core::Operand &to = both[0], &from = both[1];
      part.places.ForEachRun(first, count, [&](const auto& at, int64_t done, int64_t length) {
        using Source = cpu::Run<const std::byte>;
        cpu::Convert(loops,
                     fills ? Source{filler.data(), to.dtype, 0}
                           : Source{from.data + done * SizeOf(from.dtype), from.dtype},
                     {to.data + (part.origin + at[0] - span.first) * SizeOf(to.dtype), to.dtype,
                      part.places[0].strides[0]},
                     length);
      });
    }
    if (!fills) core.Release(both[1].buffer);
  }
  core.Store(tile.box, both[0].buffer);
}

}  // namespace

bool GainsByAssembly(const Call& call, std::span<const Move> moves,
                     const HardwareProfile& profile) {
  if (moves.size() < 2 || moves.size() > kMostAssembledMoves) return false;
  const TensorView& to = call.tensors[moves[0].to];
  int64_t covered = 0;
  bool has_short_runs = false;
  for (const Move& move : moves) {
    if (move.to != moves[0].to || move.triangular) return false;
    const GlobalAxis places = Joined(AxesOfMove(move), Move::kTo);
    const int64_t run = places[0].strides[0] == 1 ? places[0].size : 1;
    has_short_runs |= run < places.size() && run * SizeOf(to.dtype) < profile.block_bytes;
    covered += places.size();
  }
  return has_short_runs && covered == to.size && to.lowest == to.offset &&
         to.highest - to.lowest + 1 == to.size;
}

void AddAssembly(TiledKernel& kernel, std::span<const BoundMove> moves, Element filler) {
  kernel.note = "The parts interleave within blocks, so the vector unit puts each tile together.";
  std::vector<AssembledPart> parts;
  int64_t elements = 0, sources = 0;
  DType widest = kUint8;
  for (const BoundMove& each : moves) {
    const Axes<3> axes = AxesOfMove(each.move);
    parts.push_back({Joined(axes, Move::kTo), each.move.origin[Move::kTo]});
    elements += axes.size();
    if (!each.from) continue;
    GlobalTensor from = *each.from;
    from.role = GlobalTensor::Role::kInput;
    from.axes = {Joined(axes, Move::kFrom)};
    if (from.data != nullptr) from.data += each.move.origin[Move::kFrom] * SizeOf(from.dtype);
    if (SizeOf(from.dtype) > SizeOf(widest)) widest = from.dtype;
    parts.back().source = kernel.Add(std::move(from));
    ++sources;
  }
  GlobalTensor to = moves[0].to;
  to.axes = {PlainAxis(elements, 1)};
  const Region region{.lanes = {{kernel.Add(std::move(to)), true}},
                      .least = 2 * kSmallCopyBytes * sources / SizeOf(widest)};
  const auto run = [=](Core& core, const TileGrid& grid) {
    grid.ForEachTile(core.index(),
                     [&](const Tile& tile) { AssembleTile(core, tile, parts, filler); });
  };
  const auto queues = [widest](const TileGrid& grid) {
    return std::vector<QueueNeed>{{"parts", widest, grid.largest() + grid.block_bytes()}};
  };
  kernel.stages.push_back({"assemble", {region}, run, queues});
}

}  // namespace opsnn::sim::movement
