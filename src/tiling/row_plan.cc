#include "tiling/row_plan.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/shape.h"
#include "tiling/copy_cost.h"

namespace opsnn {
namespace {

// In elements. Less would cost more to start, or to merge, than to read.
constexpr int64_t kLeastRowShare = 1024;
constexpr int64_t kLeastRowTile = 2048;
constexpr int64_t kShortestSegment = 128;
// With fewer tiles, a core's first copy in and last copy out would be much of its time.
constexpr int64_t kRowTilesPerCore = 4;
constexpr int64_t kMostTileRows = 2048;
// A tile's sums down the columns are in fp32.
constexpr int64_t kMostSummedRows = 128;

int64_t MultipleUpTo(int64_t count, int64_t step) {
  return count >= step ? count - count % step : count;
}

// How many of the narrowest elements in a tile fill a block.
int64_t BlockElementsOf(const RowProblem& problem, const HardwareProfile& profile) {
  int64_t narrowest = 8;
  for (const RowOperand& operand : problem.operands) {
    if (operand.kind > RowOperand::kColumns) continue;
    const bool is_sum = operand.kind == RowOperand::kColumns && operand.writes;
    narrowest = std::min<int64_t>(narrowest, is_sum ? 4 : SizeOf(operand.dtype));
  }
  return profile.block_bytes / narrowest;
}

class RowPlanner {
 public:
  RowPlanner(const RowProblem& problem, const HardwareProfile& profile, int64_t buffers,
             double share)
      : problem_(problem),
        profile_(profile),
        length_(std::max<int64_t>(problem.length, 1)),
        block_(BlockElementsOf(problem, profile)),
        tile_step_(std::lcm(problem.group, problem.rows_share_blocks ? block_ : 1)),
        core_step_(tile_step_),
        room_(static_cast<int64_t>(
            share * static_cast<double>(profile.ub_bytes -
                                        std::min(profile.headroom_bytes, profile.ub_bytes / 8)))) {
    // No two cores store into one block.
    for (const RowOperand& operand : problem.operands) {
      if (operand.kind != RowOperand::kRows || !operand.writes) continue;
      core_step_ =
          std::lcm(core_step_, operand.rows_each * profile.block_bytes / SizeOf(operand.dtype));
    }
    plan_ = Shared(core_step_);
    // Longer runs are worth a little more work.
    const double least = LoadOf(plan_);
    for (const int wider : {2, 4}) {
      if (!problem.across) break;
      if (const RowPlan other = Shared(wider * core_step_); LoadOf(other) <= 1.1 * least)
        plan_ = other;
    }
    plan_.buffers = buffers;
  }

  RowPlan Plan() {
    ChooseBatch();
    if (!ChooseTile()) {
      Fail(Fault::kUnsupported, "profile: ub_bytes: expected room for the ",
           RowLayout(problem_, plan_, profile_).Bytes(profile_),
           " bytes of the smallest tile and its statistics, and for headroom, given ",
           profile_.ub_bytes);
    }
    // Whole tiles in a batch, so that no short copy comes between two others.
    const int64_t tile_rows = RowLayout(problem_, plan_, profile_).tile_rows;
    if (plan_.result_rows < plan_.rows_per_core) {
      plan_.result_rows = MultipleUpTo(plan_.result_rows, std::lcm(tile_rows, core_step_));
    }
    return plan_;
  }

 private:
  // Among cores that each take a multiple of `step` rows.
  RowPlan Shared(int64_t step) const {
    const bool merging_is_all = problem_.across && !problem_.writes_pieces();
    int64_t sharers = 1;
    if (!problem_.needs_whole_rows &&
        length_ >= 2 * (merging_is_all ? kShortestSegment : kLeastRowShare)) {
      const int64_t shortest =
          std::max(kShortestSegment, kLeastRowShare / std::min(step, problem_.rows));
      sharers = std::min(profile_.cores / CeilDiv(problem_.rows, step), length_ / shortest);
    }
    RowPlan plan;
    plan.segment_length = sharers > 1 ? RoundUp(CeilDiv(length_, sharers), block_) : length_;
    plan.cores_per_row = CeilDiv(length_, plan.segment_length);
    plan.splits_rows = plan.cores_per_row > 1;
    plan.grain = RoundUp(CeilDiv(kLeastRowShare, length_ + 4), step);
    plan.rows_per_core = std::min(
        problem_.rows, std::max(RoundUp(CeilDiv(problem_.rows, profile_.cores), step), plan.grain));
    return plan;
  }

  double LoadOf(const RowPlan& plan) const {
    const bool reads_twice = plan.splits_rows && problem_.gathers && problem_.writes_pieces();
    return static_cast<double>(plan.rows_per_core) * static_cast<double>(plan.segment_length) *
           (reads_twice ? 2 : 1);
  }

  // The rows' own numbers get a quarter of the room, or half if that keeps their blocks whole.
  void ChooseBatch() {
    int64_t bytes = 0;
    for (const RowOperand& operand : problem_.operands) {
      if (operand.is_by_row()) bytes += plan_.buffers * SizeOf(operand.dtype);
    }
    int64_t fitting = bytes > 0 ? room_ / 4 / bytes : plan_.rows_per_core;
    if (fitting < core_step_ && 2 * fitting >= core_step_) fitting = core_step_;
    const int64_t rows = MultipleUpTo(MultipleUpTo(fitting, problem_.group), core_step_);
    plan_.result_rows =
        fitting >= plan_.rows_per_core ? plan_.rows_per_core : std::max(rows, problem_.group);
  }

  bool ChooseTile() {
    const bool sums_columns = problem_.Writes(RowOperand::kColumns);
    span_ = std::min(plan_.segment_length, length_);
    wanted_ = static_cast<int64_t>(std::clamp<double>(
        static_cast<double>(plan_.rows_per_core) * static_cast<double>(span_) / kRowTilesPerCore,
        kLeastRowTile, static_cast<double>(profile_.ub_bytes + kLeastRowTile)));
    most_rows_ = std::min(plan_.result_rows, sums_columns ? kMostSummedRows : kMostTileRows);

    const int64_t step = std::min(tile_step_, plan_.result_rows);
    // What is needed twice is read once, if the buffer holds it.
    if (problem_.gathers && problem_.writes_pieces() && !plan_.splits_rows) {
      if (FitWholeRows(step) || (!sums_columns && FitKeptPieces(step))) return true;
    }
    // Wide tiles make long runs, few partial results, and few partial sums of columns.
    const bool is_wide = problem_.across || (plan_.splits_rows && problem_.gathers);
    const int64_t wide = RoundUp(is_wide ? 128 : sums_columns ? 8 : 1, tile_step_);
    for (const int64_t rows : {std::min(wide, plan_.result_rows), step, problem_.group}) {
      if ((problem_.needs_whole_rows || span_ <= WantedPiece(rows)) && FitWholeRows(rows))
        return true;
      if (!problem_.needs_whole_rows && FitPieces(rows, std::min(block_, span_))) return true;
    }
    return !problem_.needs_whole_rows && FitPieces(problem_.group, 1);
  }

  // Along a row, a piece is a run in memory, and a whole copy of a weight.
  int64_t WantedPiece(int64_t rows) const {
    return std::max(wanted_ / rows, problem_.across ? 1 : kSmallCopyBytes / 2);
  }

  bool Fits(int64_t tile_length) {
    plan_.tile_length = tile_length;
    return RowLayout(problem_, plan_, profile_).Bytes(profile_) <= room_;
  }

  // Takes as many units as fit, from one up to `most`.
  bool FitUnits(int64_t unit, int64_t most) {
    if (most > 1 && Fits(most * unit)) return true;
    int64_t fitting = 1;
    while (most - fitting > 1) {
      const int64_t middle = (fitting + most) / 2;
      (Fits(middle * unit) ? fitting : most) = middle;
    }
    return Fits(fitting * unit);
  }

  bool FitWholeRows(int64_t step) {
    plan_.piece_rows = step;
    const int64_t rows = std::min(wanted_ / span_, most_rows_);
    const int64_t unit = step * std::min(span_, profile_.ub_bytes);
    return FitUnits(unit, rows == plan_.result_rows ? CeilDiv(rows, step) : rows / step);
  }

  bool FitKeptPieces(int64_t rows) {
    plan_.piece_rows = rows;
    plan_.keep_pieces = 1;
    for (const int64_t pieces : {4, 8, 16, 32}) {
      if (span_ > profile_.ub_bytes / rows) break;
      if (Fits(rows * RoundUp(CeilDiv(span_, pieces), block_))) return true;
    }
    plan_.keep_pieces = 0;
    return false;
  }

  bool FitPieces(int64_t rows, int64_t step) {
    plan_.piece_rows = rows;
    return FitUnits(rows * step, CeilDiv(std::min(span_, WantedPiece(rows)), step));
  }

  const RowProblem& problem_;
  const HardwareProfile& profile_;
  int64_t length_, block_;
  int64_t tile_step_, core_step_;  // In rows.
  int64_t room_;
  int64_t span_ = 0;    // What a core has of a row.
  int64_t wanted_ = 0;  // The elements of a tile, were there room.
  int64_t most_rows_ = 0;
  RowPlan plan_;
};

}  // namespace

bool RowProblem::Writes(RowOperand::Kind kind) const {
  return std::ranges::any_of(
      operands, [=](const RowOperand& operand) { return operand.kind == kind && operand.writes; });
}

RowPlan RowPlan::Make(const RowProblem& problem, const HardwareProfile& profile, int64_t buffers,
                      double share) {
  return RowPlanner(problem, profile, buffers, share).Plan();
}

int64_t RowPlan::CoresFor(int64_t rows) const {
  const __int128 cores = __int128{CeilDiv(rows, rows_per_core)} * (splits_rows ? cores_per_row : 1);
  return static_cast<int64_t>(std::min<__int128>(cores, int64_t{1} << 48));
}

Launch RowPlan::ToLaunch(const RowProblem& problem, const HardwareProfile& profile,
                         bool may_add) const {
  const RowLayout layout(problem, *this, profile);
  const bool is_in_pieces = layout.piece < layout.segment;
  const bool is_read_twice = problem.gathers && problem.writes_pieces();
  const int64_t tile_step =
      piece_rows * (is_in_pieces ? BlockElementsOf(problem, profile) : layout.piece);
  const int64_t most =
      std::min(layout.segment, profile.ub_bytes) * std::min(rows_per_core, kMostTileRows);
  const PlanEntry entries[] = {
      {"rowsPerCore", rows_per_core, {Knob::kTile, problem.rows, grain}},
      {"coresPerRow", cores_per_row},
      {"segmentLength", segment_length},
      {"tileLength",
       tile_length,
       {Knob::kTile, std::max(std::min(most, profile.ub_bytes), tile_length), tile_step}},
      {"resultRows", result_rows},
      {"pieceRows", piece_rows},
      {"keepPieces", keep_pieces, {Knob::kChoice, is_read_twice ? 1 : 0}},
      {"atomicMerge", atomic_merge, {Knob::kChoice, may_add ? 1 : 0}}};
  Launch launch(entries, CoresFor(problem.rows));
  launch.tiling_key = splits_rows ? kSplitRows : kWholeRows;
  launch.buffer_num = buffers;

  const std::string shape = Concat(problem.rows == 1 ? "There is " : "There are ", problem.rows,
                                   problem.rows == 1 ? " row of " : " rows of ", problem.length);
  std::vector<std::string>& notes = launch.notes;
  if (splits_rows) {
    notes = {Concat(shape, ", too few for the cores, so ", cores_per_row, " share each.")};
  } else if (!is_in_pieces) {
    notes = {Concat(shape, ". A core takes whole rows, and a tile holds ", layout.tile_rows,
                    " of them.")};
  } else {
    notes = {Concat(shape, ". A core takes whole rows, each in ",
                    CeilDiv(problem.length, layout.piece),
                    layout.keeps ? " tiles, which stay in the buffer." : " tiles.")};
  }
  if (layout.merges) {
    notes.push_back(
        Concat("Each core leaves a partial result in the workspace. After a barrier, a row's ",
               cores_per_row, " partial results are merged in order."));
  }
  if (is_read_twice && !layout.keeps) {
    notes.push_back(Concat("A row is read for its statistics and again for its results, since ",
                           splits_rows ? "no buffer outlasts the barrier." : "it does not fit."));
  }
  if (problem.across) notes.emplace_back("A tile's runs lie across neighbouring rows.");
  return launch;
}

RowPlan RowPlan::As(const Launch& launch) const {
  const std::vector<int64_t> values = launch.Values();
  const int64_t* value = values.data();
  RowPlan plan = *this;
  for (int64_t* field :
       {&plan.rows_per_core, &plan.cores_per_row, &plan.segment_length, &plan.tile_length,
        &plan.result_rows, &plan.piece_rows, &plan.keep_pieces, &plan.atomic_merge}) {
    *field = *value++;
  }
  plan.splits_rows = launch.tiling_key == kSplitRows;
  plan.buffers = launch.buffer_num;
  return plan;
}

RowLayout::RowLayout(const RowProblem& problem, const RowPlan& plan, const HardwareProfile& profile)
    : core_rows(std::min(RoundUp(plan.rows_per_core, problem.group), problem.rows)),
      batch_rows(std::min(RoundUp(plan.result_rows, problem.group), core_rows)),
      tile_rows(std::min(RoundUp(plan.piece_rows, problem.group), batch_rows)) {
  const bool splits = plan.splits_rows && !problem.needs_whole_rows && problem.length > 0;
  // Cores past the profile's are found when the kernel is launched.
  parts = splits ? std::min(plan.cores_per_row, profile.cores) : 1;
  segment = splits ? std::min(plan.segment_length, problem.length) : problem.length;
  piece = std::max<int64_t>(segment, 1);
  if (const int64_t fitting = plan.tile_length / piece; fitting >= tile_rows) {
    tile_rows = fitting >= batch_rows ? batch_rows : MultipleUpTo(fitting, tile_rows);
  } else if (!problem.needs_whole_rows) {
    piece = MultipleUpTo(std::max<int64_t>(plan.tile_length / tile_rows, 1),
                         BlockElementsOf(problem, profile));
  }
  const int64_t pieces = CeilDiv(segment, piece);
  const bool adds_rows = plan.atomic_merge != 0 && !problem.writes_pieces();
  merges = splits && problem.gathers && !adds_rows;
  const bool may_keep = plan.keep_pieces != 0 && pieces + plan.buffers - 1 <= kDeepestQueue;
  keeps = problem.gathers && problem.writes_pieces() && !splits && (pieces == 1 || may_keep);
  columns_stay = pieces == 1 && !splits;

  queues.reserve(problem.operands.size() + 2);
  for (const RowOperand& operand : problem.operands) {
    Queue queue{operand.dtype, CeilDiv(batch_rows, operand.rows_each), plan.buffers};
    if (operand.kind == RowOperand::kElements) {
      queue.elements = std::max(plan.tile_length, tile_rows * piece);
      if (keeps && operand.reads) queue.depth += pieces - 1;
    } else if (operand.kind == RowOperand::kColumns) {
      queue = {operand.dtype, piece, columns_stay ? 1 : plan.buffers};
    } else if (operand.kind == RowOperand::kScalar) {
      queue = {operand.dtype, 1, 1};
    } else if (operand.kind == RowOperand::kRows && !operand.writes) {
      queue.elements += profile.block_bytes / SizeOf(operand.dtype) - 1;  // From a block's start.
    }
    queues.push_back(queue);
  }
  // A second set of fields takes each piece's summary before it is merged.
  const int64_t numbers = std::max<int64_t>(problem.fields * tile_rows, 1);
  queues.push_back({kFloat64, numbers * (pieces > 1 || splits ? 2 : 1) + problem.scratch, 1});
  slot = RoundUp(numbers, profile.block_bytes / 8);
  merged_at_once = std::clamp<int64_t>(profile.ub_bytes / 32 / 8 / slot, 1, parts);
  if (merges) queues.push_back({kFloat64, merged_at_once * slot, 1});
}

int64_t RowLayout::TilesBefore(int64_t row) const {
  const auto in_core = [&](int64_t rows) {
    return rows / batch_rows * CeilDiv(batch_rows, tile_rows) +
           CeilDiv(rows % batch_rows, tile_rows);
  };
  return row / core_rows * in_core(core_rows) + in_core(row % core_rows);
}

int64_t RowLayout::BandsBefore(int64_t row) const {
  return columns_stay ? CeilDiv(row, core_rows) : TilesBefore(row);
}

int64_t RowLayout::Bytes(const HardwareProfile& profile) const {
  int64_t bytes = 0;
  for (const auto& [dtype, elements, depth] : queues) {
    bytes +=
        depth * RoundUp(std::min(elements, int64_t{1} << 40) * SizeOf(dtype), profile.block_bytes);
  }
  return bytes;
}

}  // namespace opsnn
