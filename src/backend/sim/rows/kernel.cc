#include "backend/sim/rows/kernel.h"

#include <cstring>
#include <utility>

namespace opsnn::sim {
namespace {

class RowKernel {
 public:
  // `index` numbers the core among those of the job.
  RowKernel(Core& core, const PlacedRowJob& placed, std::span<const int64_t> queues, int64_t index)
      : core_(core),
        placed_(placed),
        job_(placed.job),
        layout_(placed.layout),
        method_(*job_.method),
        queues_(queues),
        count_(static_cast<int>(job_.operands.size())),
        part_(index % layout_.parts),
        first_row_(index / layout_.parts * layout_.core_rows),
        slots_(count_) {}

  void Run(bool is_second) {
    const bool only_gathers = layout_.merges && !is_second;
    const bool writes_rows = !only_gathers && (part_ == 0 || AddsRows());
    const int64_t end_row = std::min(first_row_ + layout_.core_rows, job_.rows);
    if (part_ > 0 && SegmentOf(part_).length == 0) return;
    // Every core that needs a row's statistics merges them for itself, which saves a barrier.
    if (!only_gathers && !writes_rows && !job_.writes_pieces()) return;

    statistics_ = core_.local().Acquire(queues_[count_]);
    for (int k = 0; k < count_; ++k) {
      if (Is(k, RowOperand::kScalar)) Load(k, {TensorOf(k), 0, 1});
    }
    if (layout_.columns_stay) TakeColumns(0, job_.length, true, true);
    for (batch_ = first_row_; batch_ < end_row; batch_ += layout_.batch_rows) {
      const int64_t batch_end = std::min(batch_ + layout_.batch_rows, end_row);
      TakeRows(batch_end - batch_, writes_rows);
      for (row_ = batch_; row_ < batch_end; row_ += layout_.tile_rows) {
        rows_ = std::min(layout_.tile_rows, batch_end - row_);
        is_second ? MergePartials() : Gather();
        only_gathers ? SavePartial() : Finish(writes_rows);
      }
      GiveRows(batch_end - batch_);
    }
    if (layout_.columns_stay) GiveColumns(first_row_, 0, job_.length);
    for (int k = 0; k < count_; ++k) Release(k);
    core_.Release(statistics_);
  }

 private:
  enum class Writes { kFields, kPiece, kRows };

  struct Slot {
    std::optional<Buffer> buffer;
    int64_t count = 0;
  };

  bool Is(int k, RowOperand::Kind kind) const { return job_.operands[k].kind == kind; }
  int TensorOf(int k) const { return job_.operands[k].tensor; }
  bool AddsRows() const { return placed_.merge == Merge::kAtomicAdd && !job_.writes_pieces(); }

  RowWindow SegmentOf(int64_t part) const {
    const int64_t first = part < CeilDiv(job_.length, std::max<int64_t>(layout_.segment, 1))
                              ? part * layout_.segment
                              : job_.length;
    return {0, rows_, first, std::min(layout_.segment, job_.length - first)};
  }

  // The passes.

  void Gather() {
    if (!job_.gathers) return;
    const RowWindow segment = SegmentOf(part_);
    ForEachPiece(segment, false,
                 [&](const RowTile& tile) { method_.Gather(tile, tile.first - segment.first); });
  }

  void Finish(bool writes_rows) {
    const RowWindow whole = AddsRows() ? SegmentOf(part_) : RowWindow{0, rows_, 0, job_.length};
    if (const auto tile = Compute(whole, rows_, job_.flops.settle, Writes::kFields)) {
      method_.Settle(*tile, [&](const RowWindow& window, const RowMethod::Visit& visit) {
        ForEachPiece(window, false, visit);
      });
    }
    if (job_.writes_pieces()) {
      ForEachPiece(SegmentOf(part_), true, [&](const RowTile& tile) { method_.WritePiece(tile); });
      kept_.clear();
    }
    if (!writes_rows || !job_.Writes(RowOperand::kRows)) return;
    if (const auto tile = Compute(whole, rows_, 1, Writes::kRows)) method_.WriteRows(*tile);
  }

  void ForEachPiece(const RowWindow& range, bool writes, const RowMethod::Visit& visit) {
    const int64_t end = range.first + range.length;
    size_t next_kept = 0;
    for (int64_t first = range.first; first < end; first += layout_.piece) {
      const RowWindow piece{range.row, range.rows, first, std::min(layout_.piece, end - first)};
      for (int k = 0; k < count_; ++k) {
        if (!Is(k, RowOperand::kElements)) continue;
        if (job_.operands[k].writes) {
          if (writes) Acquire(k, piece.rows * piece.length);
        } else if (next_kept < kept_.size()) {
          slots_[k] = kept_[next_kept++];
        } else {
          LoadElements(k, piece);
          if (layout_.keeps) kept_.push_back(slots_[k]), ++next_kept;
        }
      }
      if (!layout_.columns_stay)
        TakeColumns(first, piece.length, writes || job_.gathers_columns, writes);

      const double flops = writes ? job_.flops.write : job_.flops.gather;
      const auto tile = Compute(piece, piece.rows * piece.length, flops,
                                writes ? Writes::kPiece : Writes::kFields);
      if (tile) visit(*tile);
      has_sums_ |= writes;

      for (int k = 0; k < count_; ++k) {
        if (!Is(k, RowOperand::kElements) || !slots_[k].buffer) continue;
        if (job_.operands[k].writes) Store(k, BoxOf(k, piece), Merge::kReplace);
        if (layout_.keeps && !writes) slots_[k] = {};
        Release(k);
      }
      if (!layout_.columns_stay) GiveColumns(row_, first, piece.length);
    }
  }

  // A step of the vector unit on all that is in the buffers. Returns a tile if there is data.
  std::optional<RowTile> Compute(const RowWindow& window, int64_t count, double flops,
                                 Writes writes) {
    const int64_t skipped = row_ + window.row - batch_;
    std::vector<Core::Operand> operands;
    std::vector<int> numbers;
    const auto use = [&](int k, bool is_written) {
      const RowOperand& operand = job_.operands[k];
      const bool by_row = operand.is_by_row();
      operands.push_back({slots_[k].buffer->From(by_row ? skipped / operand.rows_each : 0),
                          is_written,
                          by_row ? CeilDiv(window.rows, operand.rows_each) : slots_[k].count});
      numbers.push_back(k);
    };
    for (int k = 0; k < count_; ++k) {
      if (!slots_[k].buffer) continue;
      const RowOperand& operand = job_.operands[k];
      if (operand.reads) use(k, false);
      if (!operand.writes || writes != (operand.is_by_row() ? Writes::kRows : Writes::kPiece))
        continue;
      if (Is(k, RowOperand::kColumns) && has_sums_) use(k, false);
      use(k, true);
    }
    operands.push_back(Statistics());
    if (!core_.Compute(operands, count, flops)) return {};

    RowTile tile = TileOn(window, operands.back());
    for (size_t i = 0; i < numbers.size(); ++i) tile.operands[numbers[i]].data = operands[i].data;
    return tile;
  }

  // Only the vector unit touches them, so they need no waits.
  Core::Operand Statistics() const { return {statistics_, true, layout_.queues[count_].elements}; }

  RowTile TileOn(const RowWindow& window, const Core::Operand& statistics) const {
    double* const fields = reinterpret_cast<double*>(statistics.data) + window.row;
    RowTile tile{
        window.rows, window.first, window.length,     job_.across,
        {},          fields,       layout_.tile_rows, fields + job_.fields * layout_.tile_rows,
        has_sums_};
    for (const RowOperand& operand : job_.operands)
      tile.operands.push_back({nullptr, operand.dtype});
    return tile;
  }

  // Partial results.

  GlobalBox PartialsOf(int64_t part, int64_t parts) const {
    return {placed_.partials, (layout_.TilesBefore(row_) * layout_.parts + part) * layout_.slot,
            parts * layout_.slot};
  }

  size_t field_bytes() const { return 8 * job_.fields * layout_.tile_rows; }

  void SavePartial() {
    Core::Operand operands[] = {{core_.local().Acquire(queues_[count_ + 1]), true}, Statistics()};
    if (core_.Compute(operands, layout_.slot, 1))
      std::memcpy(operands[0].data, operands[1].data, field_bytes());
    core_.Store(PartialsOf(part_, 1), operands[0].buffer);
  }

  void MergePartials() {
    const int64_t parts = std::min(layout_.parts, CeilDiv(job_.length, layout_.segment));
    for (int64_t first = 0; first < parts; first += layout_.merged_at_once) {
      const int64_t count = std::min(layout_.merged_at_once, parts - first);
      Core::Operand operands[] = {
          {core_.Load(queues_[count_ + 1], PartialsOf(first, count)), false, count * layout_.slot},
          Statistics()};
      // Merging a row's summary is about as much work as gathering an element, and as settling.
      if (core_.Compute(operands, count * rows_, job_.flops.gather + job_.flops.settle)) {
        const RowTile tile = TileOn({0, rows_, 0, job_.length}, operands[1]);
        for (int64_t i = 0; i < count; ++i) {
          const RowWindow segment = SegmentOf(first + i);
          std::memcpy(segment.first == 0 ? tile.fields : tile.spare,
                      operands[0].data + 8 * i * layout_.slot, field_bytes());
          if (segment.first > 0) method_.Merge(tile, segment.first, segment.length);
        }
      }
      core_.Release(operands[0].buffer);
    }
  }

  // Copies.

  void Acquire(int k, int64_t count) {
    slots_[k] = {core_.local().Acquire(queues_[k], job_.operands[k].dtype), count};
  }

  void Load(int k, const GlobalBox& box) {
    Acquire(k, box.room());
    core_.CopyIn(*slots_[k].buffer, box);
    core_.Passed(*slots_[k].buffer);
  }

  void Store(int k, const GlobalBox& box, Merge merge) {
    core_.Store(box, *std::exchange(slots_[k], {}).buffer, merge);
  }

  void Release(int k) {
    if (slots_[k].buffer) core_.Release(*std::exchange(slots_[k], {}).buffer);
  }

  bool IsFlat(int k) const { return core_.tensor(TensorOf(k)).axes.size() == 1; }

  // Of a tensor with one axis, the piece must be one stretch.
  GlobalBox BoxOf(int k, const RowWindow& piece) const {
    const Span rows{row_ + piece.row, piece.rows}, elements{piece.first, piece.length};
    if (!IsFlat(k))
      return job_.across ? GlobalBox(TensorOf(k), {elements, rows})
                         : GlobalBox(TensorOf(k), {rows, elements});
    const int64_t first =
        job_.across ? piece.first * job_.rows + rows.first : rows.first * job_.length + piece.first;
    return {TensorOf(k), first, piece.rows * piece.length};
  }

  void LoadElements(int k, const RowWindow& piece) {
    if (!IsFlat(k) || !job_.across || piece.rows == job_.rows) return Load(k, BoxOf(k, piece));
    Acquire(k, piece.rows * piece.length);
    for (int64_t i = 0; i < piece.length; ++i) {
      core_.CopyIn(slots_[k].buffer->From(i * piece.rows),
                   BoxOf(k, {piece.row, piece.rows, piece.first + i, 1}));
    }
    core_.Passed(*slots_[k].buffer);
  }

  void TakeColumns(int64_t first, int64_t count, bool inputs, bool sums) {
    for (int k = 0; k < count_; ++k) {
      if (!Is(k, RowOperand::kColumns)) continue;
      if (job_.operands[k].reads && inputs) Load(k, {TensorOf(k), first, count});
      if (job_.operands[k].writes && sums) Acquire(k, count);
    }
    has_sums_ = false;
  }

  void GiveColumns(int64_t row, int64_t first, int64_t count) {
    for (int k = 0; k < count_; ++k) {
      if (!Is(k, RowOperand::kColumns) || !slots_[k].buffer) continue;
      if (job_.operands[k].writes) {
        GlobalBox box(TensorOf(k));
        if (!IsFlat(k)) box.Add({layout_.BandsBefore(row), 1});
        box.Add({first, count});
        Store(k, box, placed_.merge);
      }
      Release(k);
    }
  }

  GlobalBox RowsOf(int k, int64_t rows) const {
    const int64_t each = job_.operands[k].rows_each;
    return {TensorOf(k), batch_ / each, CeilDiv(rows, each)};
  }

  void TakeRows(int64_t rows, bool outputs) {
    for (int k = 0; k < count_; ++k) {
      const RowOperand& operand = job_.operands[k];
      if (!operand.is_by_row() || (operand.writes && !outputs)) continue;
      if (operand.kind != RowOperand::kRows) {
        Pick(k, rows);
      } else if (!operand.writes) {
        LoadFromBlock(k, RowsOf(k, rows).spans()[0]);
      } else if (operand.reads) {
        Load(k, RowsOf(k, rows));
      } else {
        Acquire(k, rows);
      }
    }
  }

  // The core's rows may start anywhere, so the copy takes the few numbers before them too.
  void LoadFromBlock(int k, Span span) {
    const int64_t block = core_.machine().profile.block_bytes / SizeOf(job_.operands[k].dtype);
    const int64_t before = span.first % block;
    Load(k, {TensorOf(k), span.first - before, before + span.count});
    slots_[k].buffer = slots_[k].buffer->From(before);
  }

  // The target is an earlier operand. A row that is ignored picks its first class.
  void Pick(int k, int64_t rows) {
    Core::Operand target{*slots_[job_.target].buffer, false};
    std::vector<int64_t> picks;
    if (core_.Compute({&target, 1}, rows, 2)) {
      const RowTile labels{.operands = {{target.data, target.dtype}}};
      const int64_t pitch = Is(k, RowOperand::kElementPicks) ? job_.classes : 0;
      for (int64_t r = 0; r < rows; ++r) {
        const int64_t label = labels.LabelAt(0, r);
        picks.push_back((batch_ + r) * pitch + (label == job_.ignore_index ? 0 : label));
      }
    }
    Load(k, GlobalBox(TensorOf(k), {Span::Picked(picks.empty() ? nullptr : picks.data(), rows)}));
  }

  void GiveRows(int64_t rows) {
    for (int k = 0; k < count_; ++k) {
      if (!job_.operands[k].is_by_row() || !slots_[k].buffer) continue;
      if (job_.operands[k].writes)
        Store(k, RowsOf(k, rows), AddsRows() ? Merge::kAtomicAdd : Merge::kReplace);
      Release(k);
    }
  }

  Core& core_;
  const PlacedRowJob& placed_;
  const RowJob& job_;
  const RowLayout& layout_;
  RowMethod& method_;
  std::span<const int64_t> queues_;
  int count_;  // Of the operands.
  int64_t part_, first_row_;
  int64_t batch_ = 0, row_ = 0,
          rows_ = 0;         // Where the batch and the tile start, and the tile's rows.
  std::vector<Slot> slots_;  // By operand.
  std::vector<Slot> kept_;   // The inputs of the tile's pieces, in order.
  Buffer statistics_{};
  bool has_sums_ = false;
};

// Each is as large as any of the jobs needs it.
std::vector<int64_t> MakeRowQueues(Core& core, std::span<const PlacedRowJob* const> jobs) {
  std::vector<RowLayout::Queue> shapes;
  for (const PlacedRowJob* placed : jobs) {
    const std::vector<RowLayout::Queue>& own = placed->layout.queues;
    for (size_t k = 0; k < own.size(); ++k) {
      if (k == shapes.size()) shapes.push_back(own[k]);
      RowLayout::Queue& shape = shapes[k];
      const int64_t bytes = std::max(Tamed(shape.elements) * SizeOf(shape.dtype),
                                     Tamed(own[k].elements) * SizeOf(own[k].dtype));
      if (SizeOf(own[k].dtype) > SizeOf(shape.dtype)) shape.dtype = own[k].dtype;
      shape.elements = CeilDiv(bytes, SizeOf(shape.dtype));
      shape.depth = std::max(shape.depth, own[k].depth);
    }
  }
  const std::vector<RowOperand>& operands = jobs.front()->job.operands;
  std::vector<int64_t> queues;
  for (size_t k = 0; k < shapes.size(); ++k) {
    std::string_view name = k == operands.size() ? "statistics" : "partials";
    if (k < operands.size()) name = core.tensor(operands[k].tensor).name;
    queues.push_back(
        core.local().MakeQueue(name, shapes[k].dtype, shapes[k].elements, shapes[k].depth));
  }
  return queues;
}

}  // namespace

void RunRowJobs(Core& core, std::span<const PlacedRowJob> jobs, bool is_second) {
  const int64_t cores = core.machine().launch.block_dim;
  const auto index_in = [&](const PlacedRowJob& placed) {
    return (core.index() + cores - placed.first_core % cores) % cores;
  };
  std::vector<const PlacedRowJob*> own;
  for (const PlacedRowJob& placed : jobs) {
    const RowLayout& layout = placed.layout;
    const bool has_rows =
        index_in(placed) / layout.parts < CeilDiv(placed.job.rows, layout.core_rows);
    if (has_rows && (layout.merges || !is_second)) own.push_back(&placed);
  }
  if (own.empty()) return;
  const std::vector<int64_t> queues = MakeRowQueues(core, own);
  for (const PlacedRowJob* placed : own)
    RowKernel(core, *placed, queues, index_in(*placed)).Run(is_second);
}

}  // namespace opsnn::sim
