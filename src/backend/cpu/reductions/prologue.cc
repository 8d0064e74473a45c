#include "backend/cpu/reductions/prologue.h"

namespace opsnn::cpu {

Prologue::Prologue(const Reduction& problem, bool by_columns, const Settings& settings)
    : program_(*problem.prologue, TileProgram::Role::kPrologue, problem.operands,
               AxesOfWalk(problem, by_columns), AxesOfWalk(problem, !by_columns), settings),
      conversions_(LoopsFor(settings.isa)),
      by_columns_(by_columns),
      via_(RoundingOfPrologue(problem)) {}

void Prologue::Fill(const Reduction& problem, Interval outputs, Interval terms,
                    Run<std::byte> tile) const {
  const Interval rows = by_columns_ ? terms : outputs, columns = by_columns_ ? outputs : terms;
  alignas(kCacheLine) std::byte room[kReductionTileBytes];
  const bool converts = tile.dtype != kFloat32 || via_ != kFloat32;
  program_.Run(problem.operands, {rows.first, rows.count, columns.first, columns.count},
               {converts ? room : tile.data, kFloat32, columns.count, 1});
  if (converts) ConvertVia(conversions_, {room, kFloat32}, via_, tile, rows.count * columns.count);
}

}  // namespace opsnn::cpu
