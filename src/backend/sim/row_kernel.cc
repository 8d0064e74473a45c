#include "backend/sim/row_kernel.h"

#include <cstring>

#include "backend/cpu/convert.h"

namespace opsnn::sim {
namespace {

using enum RowProblem::Role;
using Role = RowProblem::Role;
using Operand = Core::Operand;

class RowKernel {
 public:
  RowKernel(Core& core, const RowProblem& problem, const RowPlan& plan, const cpu::Loops& loops)
      : core_(core),
        problem_(problem),
        formula_(*problem.formula),
        plan_(plan),
        loops_(loops),
        slot_(RowPlan::SlotNumbers(core.machine().profile)),
        lane_(IsFloat(problem.dtype) ? kFloat64 : kInt64) {
    const Machine& machine = core.machine();
    const int64_t columns = std::clamp<int64_t>(problem.length, 1, plan.tileLength);
    for (const Role role : {kX, kOut, kWeight, kBias, kResult, kSecondResult}) {
      if (!Has(role)) continue;
      const int64_t elements = role <= kOut    ? plan.tileLength
                               : role <= kBias ? columns
                                               : plan.resultRows;
      params_[role] = workspace_++;
      queues_[role] =
          local().MakeQueue(ArgumentOf(machine.call, *problem.views[role], {}).name,
                            problem.views[role]->dtype, elements, machine.launch.buffer_num);
    }
    statistics_ = local().Acquire(local().MakeQueue(
        "statistics", kFloat64, std::max(plan.resultRows * kRowStatistics, slot_), 1));
  }

  void RunWholeRows() {
    const int64_t first = core_.index() * plan_.rowsPerCore;
    const int64_t end = std::min(first + plan_.rowsPerCore, problem_.rows);
    const int64_t length = problem_.length;
    const int64_t tile_rows = plan_.tileLength / std::max<int64_t>(length, 1);
    // Tiles of whole rows all use the same weight and bias, which stay in the buffer.
    const Columns columns = tile_rows > 0 ? LoadColumns(0, length) : Columns();
    for (int64_t batch = first; batch < end; batch += plan_.resultRows) {
      const int64_t rows = std::min(plan_.resultRows, end - batch);
      for (int64_t i = 0; i < rows; i += std::max<int64_t>(tile_rows, 1)) {
        if (tile_rows == 0) {
          GatherSegment(batch + i, 0, length, i);
          ApplyToSegment(batch + i, 0, length, i);
          continue;
        }
        const Tile tile{(batch + i) * length, std::min(tile_rows, rows - i), length, i};
        const Buffer x = Load(kX, tile.first, tile.size());
        Gather(x, tile, false);
        if (Has(kOut)) Apply(x, tile, columns);
        Release(x);
      }
      StoreResults(batch, rows);
    }
  }

  void RunSplitRows() {
    const int64_t row = core_.index() / plan_.coresPerRow, part = core_.index() % plan_.coresPerRow;
    const int64_t begin = std::min(part * plan_.segmentLength, problem_.length);
    const int64_t end = std::min(begin + plan_.segmentLength, problem_.length);
    const int64_t partials = local().MakeQueue("partials", kFloat64, plan_.coresPerRow * slot_, 1);
    if (core_.stage() == 0) {
      GatherSegment(row, begin, end, 0);
      return SavePartial(partials);
    }
    // Every core that needs the row's statistics merges them for itself, which saves a barrier.
    if (part > 0 && !Has(kOut)) return;
    MergePartials(partials, row);
    ApplyToSegment(row, begin, end, 0);
    if (part == 0) StoreResults(row, 1);
  }

 private:
  // Whole rows, or a stretch of one.
  struct Tile {
    int64_t first;
    int64_t rows;
    int64_t length;
    int64_t place;  // Of its first row among the statistics.

    int64_t size() const { return rows * length; }
  };

  using Columns = std::array<std::optional<Buffer>, 2>;  // The weight and the bias.

  LocalMemory& local() { return core_.local(); }
  bool Has(Role role) const { return problem_.views[role] != nullptr; }
  void Release(const Buffer& buffer) { local().Release(buffer.queue, buffer); }

  // Hands a buffer to the next unit, which waits for it.
  Buffer Passed(const Buffer& buffer) {
    local().Push(buffer.queue, buffer);
    return local().Pop(buffer.queue);
  }

  Buffer Load(Role role, int64_t first, int64_t count) {
    const Buffer buffer = local().Acquire(queues_[role]);
    core_.CopyIn(buffer, {params_[role], first, count});
    return Passed(buffer);
  }

  void Store(const GlobalBox& range, const Buffer& buffer) {
    core_.CopyOut(range, Passed(buffer));
    Release(buffer);
  }

  Columns LoadColumns(int64_t first, int64_t count) {
    Columns columns;
    if (Has(kWeight)) columns[0] = Load(kWeight, first, count);
    if (Has(kBias)) columns[1] = Load(kBias, first, count);
    return columns;
  }

  Operand StatisticsOf(int64_t place, int64_t rows, bool writes) const {
    return {{statistics_.queue, statistics_.tile, place * kRowStatistics},
            writes,
            rows * kRowStatistics};
  }

  // Says whether to do the arithmetic, which a step on no elements may have too.
  bool Compute(std::span<Operand> operands, int64_t count, int flops) {
    core_.Compute(operands, count, flops);
    return core_.machine().with_data;
  }

  std::vector<cpu::Total> Widen(const Operand& operand, int64_t count, DType via) const {
    std::vector<cpu::Total> wide(count);
    cpu::ConvertVia(loops_, {operand.data, operand.dtype}, via,
                    {reinterpret_cast<std::byte*>(wide.data()), lane_}, count);
    return wide;
  }

  void Narrow(const std::vector<cpu::Total>& wide, const Operand& operand) const {
    cpu::ConvertVia(loops_, {reinterpret_cast<const std::byte*>(wide.data()), lane_},
                    lane_ == kInt64 ? problem_.dtype : lane_, {operand.data, operand.dtype},
                    std::ssize(wide));
  }

  static Statistics Read(const Operand& operand, int64_t number) {
    Statistics statistics;
    std::memcpy(&statistics, operand.data + 8 * number, sizeof statistics);
    return statistics;
  }

  static void Write(const Operand& operand, int64_t number, const Statistics& statistics) {
    std::memcpy(operand.data + 8 * number, &statistics, sizeof statistics);
  }

  void Gather(const Buffer& x, const Tile& tile, bool continues) {
    Operand operands[] = {{x, false},
                          StatisticsOf(tile.place, tile.rows, true),
                          StatisticsOf(tile.place, continues ? tile.rows : 0, false)};
    if (!Compute(operands, tile.size(), formula_.flops().gather)) return;
    std::vector<cpu::Total> wide = Widen(operands[0], tile.size(), problem_.dtype);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const Statistics found =
          formula_.Gather(Elements(wide).subspan(row * tile.length, tile.length));
      const int64_t at = row * kRowStatistics;
      Write(operands[1], at, continues ? formula_.Merge(Read(operands[1], at), found) : found);
    }
  }

  void Apply(const Buffer& x, const Tile& tile, const Columns& columns) {
    std::vector<Operand> operands = {{local().Acquire(queues_[kOut]), true},
                                     {x, false},
                                     StatisticsOf(tile.place, tile.rows, false)};
    for (const std::optional<Buffer>& column : columns) {
      if (column) operands.push_back({*column, false, tile.length});
    }
    if (Compute(operands, tile.size(), formula_.flops().apply)) {
      std::vector<cpu::Total> wide = Widen(operands[1], tile.size(), problem_.dtype);
      const auto weight = Widen(operands[columns[0] ? 3 : 0], columns[0] ? tile.length : 0, lane_);
      const auto bias = Widen(operands.back(), columns[1] ? tile.length : 0, lane_);
      for (int64_t row = 0; row < tile.rows; ++row) {
        const Elements elements = Elements(wide).subspan(row * tile.length, tile.length);
        formula_.Apply(Read(operands[2], row * kRowStatistics), elements);
        for (size_t i = 0; i < weight.size(); ++i) elements[i].real *= weight[i].real;
        for (size_t i = 0; i < bias.size(); ++i) elements[i].real += bias[i].real;
      }
      Narrow(wide, operands[0]);
    }
    Store({params_[kOut], tile.first, tile.size()}, operands[0].buffer);
  }

  Tile TileAt(int64_t row, int64_t at, int64_t end, int64_t place) const {
    return {row * problem_.length + at, 1, std::min(plan_.tileLength, end - at), place};
  }

  // An empty segment is one empty tile, so that it has statistics too.
  void GatherSegment(int64_t row, int64_t begin, int64_t end, int64_t place) {
    for (int64_t at = begin; at < end || at == begin; at += plan_.tileLength) {
      const Tile tile = TileAt(row, at, end, place);
      const Buffer x = Load(kX, tile.first, tile.length);
      Gather(x, tile, at > begin);
      Release(x);
    }
  }

  void ApplyToSegment(int64_t row, int64_t begin, int64_t end, int64_t place) {
    for (int64_t at = begin; at < end && Has(kOut); at += plan_.tileLength) {
      const Tile tile = TileAt(row, at, end, place);
      const Buffer x = Load(kX, tile.first, tile.length);
      const Columns columns = LoadColumns(at, tile.length);
      Apply(x, tile, columns);
      Release(x);
      for (const std::optional<Buffer>& column : columns) {
        if (column) Release(*column);
      }
    }
  }

  void StoreResults(int64_t first, int64_t rows) {
    for (const Role role : {kResult, kSecondResult}) {
      if (!Has(role)) continue;
      Operand operands[] = {{local().Acquire(queues_[role]), true}, StatisticsOf(0, rows, false)};
      if (Compute(operands, rows, 1)) {
        std::vector<cpu::Total> results(rows);
        for (int64_t row = 0; row < rows; ++row) {
          results[row] = formula_.Result(Read(operands[1], row * kRowStatistics), role - kResult);
        }
        Narrow(results, operands[0]);
      }
      Store({params_[role], first, rows}, operands[0].buffer);
    }
  }

  void SavePartial(int64_t queue) {
    Operand operands[] = {{local().Acquire(queue), true}, StatisticsOf(0, 1, false)};
    if (Compute(operands, slot_, 1)) {
      std::memset(operands[0].data, 0, 8 * slot_);
      Write(operands[0], 0, Read(operands[1], 0));
    }
    Store({workspace_, core_.index() * slot_, slot_}, operands[0].buffer);
  }

  void MergePartials(int64_t queue, int64_t row) {
    const int64_t count = plan_.coresPerRow * slot_;
    const Buffer partials = local().Acquire(queue);
    core_.CopyIn(partials, {workspace_, row * count, count});
    Operand operands[] = {{Passed(partials), false}, StatisticsOf(0, 1, true)};
    if (Compute(operands, count, formula_.flops().gather)) {
      Statistics merged = Read(operands[0], 0);
      for (int64_t at = slot_; at < count; at += slot_) {
        merged = formula_.Merge(merged, Read(operands[0], at));
      }
      Write(operands[1], 0, merged);
    }
    Release(partials);
  }

  Core& core_;
  const RowProblem& problem_;
  const RowFormula& formula_;
  const RowPlan& plan_;
  const cpu::Loops& loops_;
  int64_t slot_;  // The numbers of workspace that each core has.
  DType lane_;
  int params_[kRoles] = {};
  int workspace_ = 0;
  int64_t queues_[kRoles] = {};
  Buffer statistics_;  // Only the compute unit touches it, so it needs no waits.
};

}  // namespace

void RunRows(Core& core, const RowProblem& problem, const RowPlan& plan, const cpu::Loops& loops) {
  RowKernel kernel(core, problem, plan, loops);
  const bool split = core.machine().launch.tiling_key == RowPlan::kSplitRows;
  split ? kernel.RunSplitRows() : kernel.RunWholeRows();
}

}  // namespace opsnn::sim
