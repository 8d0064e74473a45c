#include "backend/cpu/sequences/cells.h"

#include <cstring>

#include "backend/cpu/sequences/kernels.h"
#include "backend/cpu/sequences/loops.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kTileBytes = 2048;
alignas(kCacheLine) constinit std::byte zeros[kTileBytes] = {};

class CellTask final : public CpuTask {
 public:
  CellTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto p = Lower<CellProblem>(call);
    if (p.units > 0) split_ = SplitEvenly(p.rows, 2048 / p.units, team_);
  }

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<CellProblem>(call);
    DType computed = kFloat32;
    for (const Matrix& operand : p.operands) computed = Promote(computed, operand.dtype);
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      RunCells(settings_, p.formula, computed, p.operands, {first, end - first, 0, p.units});
    });
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  EvenSplit split_;
};

}  // namespace

void CopyRectangle(const Mover& mover, const Matrix& from, const Matrix& to,
                   const Rectangle& part) {
  if (to.data == nullptr || part.rows == 0) return;
  const Matrix source = from.data != nullptr ? from.From(part.first_row, part.first_unit)
                                             : Matrix{zeros, to.dtype, 0, 0};
  mover.Copy(
      {source.data, source.dtype, source.column_stride, source.row_stride},
      {to.From(part.first_row, part.first_unit).data, to.dtype, to.column_stride, to.row_stride},
      part.rows, part.units);
}

// The loop takes whole vectors of the computed dtype where they lie, and all else through tiles.
void RunCells(const Settings& settings, cells::Formula formula, DType computed,
              const CellOperands& operands, const Rectangle& part) {
  const SequenceLoops& loops = SequenceLoopsFor(settings.isa);
  const auto loop =
      (computed == kFloat64 ? loops.float64 : loops.float32).cells[static_cast<int>(formula)];
  const bool is_forward = formula == cells::Formula::kLstm || formula == cells::Formula::kGru;
  const int inputs = is_forward ? int{cells::Forward::kInputs} : int{cells::Backward::kInputs};
  const int size = SizeOf(computed);
  const Mover mover(settings);
  alignas(kCacheLine) std::byte tiles[cells::kMostSlots][kTileBytes], dropped[kTileBytes];

  for (int64_t done = 0, units = 0; done < part.units; done += units) {
    units = std::min(kTileBytes / size, part.units - done);
    if (units > kSequenceStep) units -= units % kSequenceStep;
    CellTile tile;
    tile.units = RoundUp(units, kSequenceStep);
    ParamMask staged = 0;
    for (int slot = 0; slot < cells::kMostSlots; ++slot) {
      const Matrix& operand = operands[slot];
      const bool fits =
          operand.dtype == computed && operand.column_stride == 1 && units == tile.units;
      if (operand.data != nullptr && !fits) staged |= BitOf(slot);
    }
    const int64_t rows_at_a_time = staged != 0 ? kTileBytes / size / tile.units : part.rows;
    for (int64_t row = 0; row < part.rows; row += rows_at_a_time) {
      tile.rows = std::min(rows_at_a_time, part.rows - row);
      const auto in_place = [&](int slot) {
        return operands[slot].From(part.first_row + row, part.first_unit + done);
      };
      const auto in_tile = [&](int slot) { return Matrix{tiles[slot], computed, tile.units, 1}; };
      for (int slot = 0; slot < cells::kMostSlots; ++slot) {
        Matrix matrix = (staged & BitOf(slot)) != 0 ? in_tile(slot) : in_place(slot);
        if (matrix.data == nullptr) matrix = {slot < inputs ? zeros : dropped};
        tile.data[slot] = matrix.data;
        tile.pitches[slot] = matrix.row_stride * size;
      }
      const Rectangle whole{0, tile.rows, 0, units};
      for (const int slot : ParamsIn(staged & (BitOf(inputs) - 1))) {
        if (units < tile.units) std::memset(tiles[slot], 0, tile.rows * tile.units * size);
        CopyRectangle(mover, in_place(slot), in_tile(slot), whole);
      }
      loop(tile);
      for (const int slot : ParamsIn(staged >> inputs << inputs)) {
        CopyRectangle(mover, in_tile(slot), in_place(slot), whole);
      }
    }
  }
}

std::shared_ptr<Task> PlanCell(const Call& call, const Settings& settings, Device& device) {
  return Plan<CellTask>(call, settings, device);
}

}  // namespace opsnn::cpu
