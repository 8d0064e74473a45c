#include "backend/cpu/rows/task.h"

#include <numeric>
#include <utility>

#include "core/shape.h"

namespace opsnn::rows {
namespace {

// A thread that needs no more uses its stack, so that small calls need no workspace.
constexpr int64_t kStackBytes = 40 << 10;

// A thread's summaries: of a piece, of a segment and of a row.
constexpr int kFieldSets = 3;

// The last holds the rows' scales.
int FieldCount(const Program& program) { return program.fields + 1; }

int64_t BytesOfDoubles(int64_t count) {
  return RoundUp(count * int64_t{sizeof(double)}, cpu::kCacheLine);
}

template <class T>
void MoveSums(std::byte* from, int64_t count, double* to, bool first) {
  T* const sums = reinterpret_cast<T*>(from);
  for (int64_t i = 0; i < count; ++i) to[i] = (first ? 0 : to[i]) + std::exchange(sums[i], 0);
}

}  // namespace

class AnyRowTask::Execution {
 public:
  Execution(const AnyRowTask& task, const Program& program, std::byte* scratch)
      : task_(task),
        tiling_(*task.tiling_),
        plan_(tiling_.plan),
        program_(program),
        scratch_(scratch),
        gradients_(tiling_.layout.given & kGradients) {}

  void Run() const {
    if (plan_.splits_rows) {
      RunSplitRows();
    } else if (gradients_ != 0) {
      ForEachUnit(task_.split_, [&](Worker& worker, int64_t band) {
        SumDownBand(worker, band, 0, [&] { RunWholeRows(worker); });
      });
    } else {
      ForEachUnit(task_.split_, [&](Worker& worker, int64_t block) {
        worker.tile.MoveToBlock(block);
        RunWholeRows(worker);
      });
    }
    if (task_.sums_in_bands_) {
      ForEachUnit(Share(plan_.pieces),
                  [&](Worker& worker, int64_t piece) { MergeBands(worker.tile, piece); });
    }
  }

 private:
  struct Worker {
    Tile tile;
    Fields piece, segment, row;
  };

  EvenSplit Share(int64_t units) const { return SplitEvenly(units, 1, plan_.threads); }

  Fields FieldsAt(std::byte* memory, int64_t set) const {
    const int64_t pitch = task_.field_pitch_;
    return {reinterpret_cast<double*>(memory) + set * FieldCount(program_) * pitch, pitch};
  }

  template <class Work>
  void ForEachUnit(const EvenSplit& split, const Work& work) const {
    task_.InParallel(split, [&](int part, int64_t first, int64_t end) {
      alignas(cpu::kCacheLine) std::byte stack[kStackBytes];
      std::byte* const memory = task_.thread_bytes_ <= kStackBytes
                                    ? stack
                                    : scratch_ + task_.threads_at_ + part * task_.thread_bytes_;
      std::byte* const fields = memory + tiling_.buffer_bytes;
      const int last = plan_.pieces > 1 ? kFieldSets - 1 : 0;
      Worker worker{Tile(tiling_, program_.request, task_.settings_, memory),
                    FieldsAt(fields, last), FieldsAt(fields, last / 2), FieldsAt(fields, 0)};
      for (int64_t unit = first; unit < end; ++unit) work(worker, unit);
    });
  }

  // `size` counts the elements of a row that `into` stands for, and is moved on.
  void Merge(const Block& block, Fields into, int64_t& size, Fields next, int64_t added) const {
    size += added;
    const auto total = static_cast<double>(size);
    program_.Merge(block, into, next, static_cast<double>(added) / total, total);
  }

  // Returns the elements of each row in the segment.
  int64_t SummariseSegment(Worker& worker, int segment, Fields into) const {
    Tile& tile = worker.tile;
    int64_t size = 0;
    const int64_t end = plan_.segments.FirstOf(segment + 1);
    for (int64_t piece = plan_.segments.FirstOf(segment); piece < end; ++piece) {
      tile.MoveToPiece(piece);
      program_.Summarise(tile, size == 0 ? into : worker.piece);
      if (size == 0) {
        size = tile.piece_size();
      } else {
        Merge(tile.block(), into, size, worker.piece, tile.piece_size());
      }
    }
    return size;
  }

  void SummariseRows(Worker& worker, Fields into) const {
    Tile& tile = worker.tile;
    if (plan_.pieces == 1) {
      tile.MoveToPiece(0);
      program_.Summarise(tile, into);
    } else if (program_.summary_fields > 0) {
      int64_t size = SummariseSegment(worker, 0, into);
      for (int segment = 1; segment < plan_.segments.parts; ++segment) {
        const int64_t added = SummariseSegment(worker, segment, worker.segment);
        Merge(tile.block(), into, size, worker.segment, added);
      }
    }
  }

  double* ScalesIn(Fields f) const { return f[program_.fields]; }

  // Takes the second pass, if any row needs it.
  void Settle(Worker& worker, Fields f) const {
    const Block& block = worker.tile.block();
    if (program_.Settle(block, f)) return;
    for (int64_t r = 0; r < block.count; ++r) ScalesIn(f)[r] = program_.ScaleFor(block, f, r);
    worker.tile.Rescale(ScalesIn(f));
    SummariseRows(worker, f);
    program_.Settle(block, f);
  }

  void RunWholeRows(Worker& worker) const {
    Tile& tile = worker.tile;
    SummariseRows(worker, worker.row);
    Settle(worker, worker.row);
    // Backwards, to start with what is still in cache.
    if (plan_.pieces > 1) tile.MoveToPiece(plan_.pieces - 1);
    program_.WritePiece(tile, worker.row);
    for (int64_t piece = plan_.pieces - 1; piece-- > 0;) {
      tile.MoveToPiece(piece);
      program_.WritePiece(tile, worker.row);
    }
    program_.WriteRows(tile.block(), worker.row);
  }

  // That of segment 0 becomes the row's.
  Fields SummaryOf(int64_t block, int64_t segment) const {
    return FieldsAt(scratch_ + task_.summaries_at_, block * plan_.segments.parts + segment);
  }

  // The same merges as in RunWholeRows, in the same order.
  void RunSplitRows() const {
    const int segments = plan_.segments.parts;
    const EvenSplit serial{plan_.blocks};
    int64_t sizes[kMostRowSplits];
    if (program_.summary_fields > 0) {
      ForEachUnit(Share(plan_.blocks * segments), [&](Worker& worker, int64_t unit) {
        const int64_t block = unit / segments;
        const int segment = static_cast<int>(unit % segments);
        worker.tile.MoveToBlock(block);
        const int64_t size = SummariseSegment(worker, segment, SummaryOf(block, segment));
        if (block == 0) sizes[segment] = size;
      });
    }
    ForEachUnit(serial, [&](Worker& worker, int64_t block) {
      worker.tile.MoveToBlock(block);
      for (int segment = 1; program_.summary_fields > 0 && segment < segments; ++segment) {
        int64_t size = std::accumulate(sizes, sizes + segment, int64_t{0});
        Merge(worker.tile.block(), SummaryOf(block, 0), size, SummaryOf(block, segment),
              sizes[segment]);
      }
      std::fill_n(ScalesIn(SummaryOf(block, 0)), worker.tile.block().count, 0);
      Settle(worker, SummaryOf(block, 0));
    });
    const bool writes_pieces = (tiling_.layout.given & (kOutputs | kGradients)) != 0;
    ForEachUnit(writes_pieces ? task_.split_ : EvenSplit(), [&](Worker& worker, int64_t unit) {
      Tile& tile = worker.tile;
      const int64_t piece = unit % plan_.pieces;
      const auto write = [&] {
        const Fields settled = SummaryOf(tile.block().number, 0);
        const std::span scales(ScalesIn(settled), tile.block().count);
        if (std::ranges::any_of(scales, [](double scale) { return scale != 0; })) {
          tile.Rescale(scales.data());
        }
        tile.MoveToPiece(piece);
        program_.WritePiece(tile, settled);
      };
      if (gradients_ != 0) return SumDownBand(worker, unit / plan_.pieces, piece, write);
      tile.MoveToBlock(unit / plan_.pieces);
      write();
    });
    ForEachUnit(serial, [&](Worker& worker, int64_t block) {
      worker.tile.MoveToBlock(block);
      program_.WriteRows(worker.tile.block(), SummaryOf(block, 0));
    });
  }

  double* SumsOf(int64_t band, int64_t piece, int role) const {
    const int64_t place = (band * plan_.pieces + piece) * 2 + (role - kWeightGradient);
    return reinterpret_cast<double*>(scratch_ + task_.bands_at_) + place * tiling_.piece_size();
  }

  // Calls write() on each block of a band, and takes the gradients that it sums for one piece.
  template <class WriteBlock>
  void SumDownBand(Worker& worker, int64_t band, int64_t piece, const WriteBlock& write) const {
    Tile& tile = worker.tile;
    const DType dtype = tiling_.layout.DTypeOf(kWeightGradient);
    for (const int role : ParamsIn(kGradients)) {
      std::memset(tile.buffer(role), 0, tiling_.piece_size() * SizeOf(dtype));
    }
    const int64_t first = plan_.bands.FirstOf(static_cast<int>(band));
    const int64_t end = plan_.bands.FirstOf(static_cast<int>(band) + 1);
    for (int64_t start = first; start < end; start += plan_.blocks_per_subtotal) {
      for (int64_t block = start; block < std::min(end, start + plan_.blocks_per_subtotal);
           ++block) {
        tile.MoveToBlock(block);
        write();
      }
      for (const int role : ParamsIn(gradients_)) {
        if (task_.sums_in_bands_) {
          (dtype == kFloat64 ? MoveSums<double>
                             : MoveSums<float>)(tile.buffer(role), tile.piece_size(),
                                                SumsOf(band, piece, role), start == first);
        } else {
          tile.Scatter(role, tile.buffer(role), dtype);
        }
      }
    }
  }

  void MergeBands(Tile& tile, int64_t piece) const {
    tile.MoveToBlock(0);
    tile.MoveToPiece(piece);
    const int64_t count = tile.piece_size();
    for (const int role : ParamsIn(gradients_)) {
      double* const total = SumsOf(0, piece, role);
      for (int band = 1; band < plan_.bands.parts; ++band) {
        const double* const sums = SumsOf(band, piece, role);
        for (int64_t i = 0; i < count; ++i) total[i] += sums[i];
      }
      tile.Scatter(role, reinterpret_cast<const std::byte*>(total), kFloat64);
    }
  }

  const AnyRowTask& task_;
  const Tiling& tiling_;
  const CpuRowPlan& plan_;
  const Program& program_;
  std::byte* scratch_;
  RoleMask gradients_;
};

AnyRowTask::AnyRowTask(const Call& call, const Settings& settings, const Program& program)
    : CpuTask(call, settings) {
  if (program.request.tensors[kX]->size == 0) return;
  const Tiling& tiling = tiling_.emplace(program.request, settings, team_);
  const CpuRowPlan& plan = tiling.plan;
  const bool column_sums = (tiling.layout.given & kGradients) != 0;
  const int64_t units = column_sums ? plan.bands.parts : plan.blocks;
  split_ = SplitEvenly(units * (plan.splits_rows ? plan.pieces : 1), 1, plan.threads);
  sums_in_bands_ = column_sums && (plan.bands.parts > 1 || plan.blocks > plan.blocks_per_subtotal);

  field_pitch_ = plan.rows.size;
  const int64_t set = FieldCount(program) * field_pitch_;
  thread_bytes_ = tiling.buffer_bytes + BytesOfDoubles(set * (plan.pieces > 1 ? kFieldSets : 1));

  scratch_bytes_ = summaries_at_ = BytesOfDoubles(program.SharedCount(plan.blocks));
  if (plan.splits_rows) scratch_bytes_ += BytesOfDoubles(plan.blocks * plan.segments.parts * set);
  bands_at_ = scratch_bytes_;
  if (sums_in_bands_) {
    scratch_bytes_ += BytesOfDoubles(2 * plan.pieces * plan.bands.parts * tiling.piece_size());
  }
  threads_at_ = scratch_bytes_;
  if (thread_bytes_ > kStackBytes) scratch_bytes_ += plan.threads * thread_bytes_;
}

void AnyRowTask::Execute(Program& program, std::byte* scratch) const {
  if (!tiling_) return program.WriteForNothing();
  program.shared = reinterpret_cast<double*>(scratch);
  program.Begin();
  Execution(*this, program, scratch).Run();
  program.Conclude(tiling_->plan.blocks);
}

AnyRowTask::Description AnyRowTask::Describe(const Call& /*call*/) const {
  if (!tiling_) return {};
  const Layout& layout = tiling_->layout;
  const CpuRowPlan& plan = tiling_->plan;
  Description description{.split = split_};
  description.plan.Add("rows", layout.rows.size())
      .Add("rowLength", layout.elements.size())
      .Add("rowsPerBlock", plan.rows.size)
      .Add("piecesPerRow", plan.pieces);
  std::vector<std::string>& notes = description.notes;
  notes.push_back(Concat("The loops take ", layout.storage, ", and their vectors lie ",
                         layout.across ? "across neighbouring rows." : "along a row."));
  if (layout.staged != 0) {
    notes.emplace_back("Tensors of another dtype or stride are copied a tile at a time.");
  }
  if (plan.splits_rows) {
    notes.push_back(Concat("Threads share each row. The summaries of its ", plan.segments.parts,
                           " segments are merged in order before it is written."));
  }
  if ((layout.given & kGradients) != 0) description.plan.Add("bands", plan.bands.parts);
  return description;
}

}  // namespace opsnn::rows
