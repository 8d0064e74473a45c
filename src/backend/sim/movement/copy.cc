#include "backend/sim/movement/copy.h"

#include <cstring>

#include "backend/cpu/convert.h"
#include "backend/cpu/dtypes/float8.h"
#include "backend/sim/movement/kernels.h"
#include "core/error.h"
#include "engine/lowering.h"
#include "engine/recoding.h"
#include "engine/strided_copy.h"

namespace opsnn::sim::movement {
namespace {

// Fills the elements of a tile whose level is negative.
void FillOutsideTriangle(const Move& move, const Tile& tile, const Element& filler,
                         const Core::Operand& out) {
  const Axes<3> axes = AxesOfMove(move);
  Axes<1> levels;
  int64_t origin = move.origin[Move::kLevel];
  for (int k = 0; k < axes.rank(); ++k) {
    const Span& span = tile.span(axes.rank() - 1 - k);
    levels.Add(span.count, {axes[k].strides[Move::kLevel]});
    origin += span.first * axes[k].strides[Move::kLevel];
  }
  levels.Merge();
  const int size = SizeOf(out.dtype);
  levels.ForEachRun(0, levels.size(), [&](const auto& at, int64_t done, int64_t length) {
    for (int64_t i = 0; i < length; ++i) {
      if (origin + at[0] + i * levels[0].strides[0] >= 0) continue;
      std::memcpy(out.data + (done + i) * size, filler.data(), size);
    }
  });
}

}  // namespace

Axes<3> AxesOfMove(const Move& move) {
  Axes<3> axes;
  axes.Add(move.sheets.across().size, move.sheets.across().strides);
  const Axes<3>& rows = move.sheets.rows();
  for (int k = 0; k < rows.rank(); ++k) axes.Add(rows[k].size, rows[k].strides);
  axes.SortBy(Move::kTo);
  axes.Merge();
  return axes;
}

Element ElementOf(const CopyProblem::Value& value, DType dtype, const Settings& settings) {
  const bool whole = !IsFloat(value.dtype);
  const void* given = whole ? static_cast<const void*>(&value.integer) : &value.number;
  const DType held = !whole ? kFloat64 : value.dtype == kUint64 ? kUint64 : kInt64;
  const cpu::Loops& loops = cpu::LoopsFor(settings.isa);
  Element between{}, element{};
  cpu::Convert(loops, {static_cast<const std::byte*>(given), held}, {between.data(), value.as}, 1);
  cpu::Convert(loops, {between.data(), value.as}, {element.data(), dtype}, 1);
  return element;
}

Buffer Converted(Core& core, const Buffer& from, int64_t count, int64_t queue) {
  Core::Operand both[] = {{from}, {core.local().Acquire(queue), true}};
  if (core.Compute(both, count, 1)) {
    cpu::Convert(cpu::LoopsFor(core.machine().settings.isa), {both[0].data, both[0].dtype},
                 {both[1].data, both[1].dtype}, count);
  }
  core.Release(from);
  return both[1].buffer;
}

void AddMoves(TiledKernel& kernel, std::string stage, std::vector<BoundMove> moves, Element filler,
              const Settings& settings) {
  std::vector<Region> regions;
  std::vector<Move> walks;
  for (BoundMove& each : moves) {
    const Axes<3> axes = AxesOfMove(walks.emplace_back(each.move));
    const bool is_plain = each.from && each.from->dtype == each.to.dtype;
    Region& region = regions.emplace_back();
    region.flops = each.move.triangular ? 3 : is_plain ? 0 : 1;
    const auto add = [&](GlobalTensor& tensor, Move::Operand operand) {
      const bool writes = operand == Move::kTo;
      tensor.role = writes ? GlobalTensor::Role::kOutput : GlobalTensor::Role::kInput;
      tensor.shows_shares = writes;
      tensor.axes = Separate(axes, operand);
      if (tensor.data != nullptr) tensor.data += each.move.origin[operand] * SizeOf(tensor.dtype);
      region.lanes.push_back({kernel.Add(std::move(tensor)), writes});
    };
    add(each.to, Move::kTo);
    if (each.from) add(*each.from, Move::kFrom);
  }
  kernel.Map(
      std::move(stage), std::move(regions),
      [filler, &loops = cpu::LoopsFor(settings.isa), walks = std::move(walks)](
          const Tile& tile, std::span<const Core::Operand> lanes) {
        const Core::Operand& out = lanes[0];
        const int64_t count = tile.box.count();
        if (lanes.size() == 1) {
          return CopyElements(SizeOf(out.dtype), out.data, 1, filler.data(), 0, count);
        }
        const cpu::Run<const std::byte> from{lanes[1].data, lanes[1].dtype};
        const bool recodes = kFloat8s.contains(from.dtype) || kFloat8s.contains(out.dtype);
        (recodes ? cpu::RecodeFloat8s : cpu::Convert)(loops, from, {out.data, out.dtype}, count);
        const Move& move = walks[tile.region];
        if (move.triangular) FillOutsideTriangle(move, tile, filler, out);
      });
}

TiledKernel CopyKernel(const TiledCall& given) {
  const Call& call = given.call;
  const auto problem = Lower<CopyProblem>(call);
  TiledKernel kernel{
      "The copies rearrange each tile, and the vector unit only converts and fills."};
  std::vector<BoundMove> moves;
  Element filler{};
  int64_t bytes = 0;
  for (const Move& move : problem.moves) {
    const TensorView& to = call.tensors[move.to];
    bytes += move.sheets.size() * SizeOf(to.dtype);
    if (bytes > kMaxExtentBytes) Refuse("expected at most 2^58 bytes to write, given more");
    moves.push_back({move, ArgumentOf(call, to, {})});
    if (move.from == Move::kNoTensor) {
      filler = ElementOf(problem.value, to.dtype, given.settings);
    } else {
      moves.back().from = ArgumentOf(call, call.tensors[move.from], {});
    }
  }
  if (GainsByAssembly(call, problem.moves, given.profile)) {
    AddAssembly(kernel, moves, filler);
  } else if (!moves.empty()) {
    AddMoves(kernel, "copy", std::move(moves), filler, given.settings);
  }
  return kernel;
}

TiledKernel RecodingKernel(const TiledCall& given) {
  const auto problem = Lower<RecodingProblem>(given.call);
  if (problem.to.dtype == kInt4 || problem.from.dtype == kInt4) {
    Fail(Fault::kUnsupported, "a copy cannot address the elements of int4, which have 4 bits");
  }
  TiledKernel kernel{"The vector unit converts each tile by way of fp32."};
  if (problem.to.size == 0) return kernel;
  AddMoves(kernel, "recode",
           {{Move(Box(problem.to, problem.from)), ArgumentOf(given.call, problem.to, {}),
             ArgumentOf(given.call, problem.from, {})}},
           {}, given.settings);
  return kernel;
}

}  // namespace opsnn::sim::movement
