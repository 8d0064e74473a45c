// Writes into a table at the places that indices give. Each kernel serves one index or several.
#include "backend/cpu/movement/kernels.h"
#include "backend/cpu/movement/sorted_rows.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

using enum Indexing::Operand;
using Offsets = Indexing::Walk::Offsets;

constexpr std::string_view kSharedRowsNote =
    "Each thread reads all the indices, and writes its own rows.";
constexpr std::string_view kSharedLanesNote =
    "Each thread takes some lanes through all the indices, in order.";

bool IsJoint(const Call& call) { return call.op->lowering->engine == JointScatterProblem::kEngine; }

// Without addresses. With masks, it has the most picks that there can be.
ScatterProblem Planned(const Call& call) {
  if (!IsJoint(call)) return Lower<ScatterProblem>(call);
  const JointScatterProblem problem = Lower<JointScatterProblem>(call);
  return {Merged(problem.joint, problem.dense, nullptr).at, problem.rule};
}

bool PicksLongRows(const Indexing& at) {
  return at.LanesAreInner() && at.lanes[0].size >= 16 && at.lanes[0].strides[kIndex] == 0;
}

// Whether the table can hold its own unfinished results.
bool CanMergeInPlace(const ScatterProblem& problem) {
  const Indexing& at = problem.at;
  if (problem.rule.merging == Merging::kLast) return true;
  return problem.rule.merging != Merging::kMean && at.table.dtype == WorkingType(problem) &&
         at.dense.dtype == at.table.dtype;
}

class ScatterTask : public IndexTask {
 protected:
  ScatterTask(const Call& call, const Settings& settings) : IndexTask(call, settings) {
    if (!IsJoint(call)) return;
    scratch_bytes_ = bytes_to_resolve_ =
        BytesToResolve(Lower<JointScatterProblem>(call).joint, Planned(call).at);
  }

  // The indices are in range. Subclasses add their own needs to scratch_bytes_.
  virtual void Scatter(const ScatterProblem& problem, std::byte* scratch) const = 0;

  void CopyStart(const Indexing& at) const {
    if (at.start) CopyWhole(*at.start, at.table);
  }

 private:
  void Compute(const Call& call, std::byte* scratch) final {
    std::byte value[8];
    if (IsJoint(call)) {
      JointScatterProblem problem = Lower<JointScatterProblem>(call);
      PlaceValue(problem.rule, problem.dense, value);
      const Indexing at = Resolved(problem.joint, problem.dense, false, scratch);
      if (problem.start != nullptr) CopyWhole(*problem.start, problem.joint.table);
      if (!at.empty()) Scatter({at, problem.rule}, scratch + bytes_to_resolve_);
      return;
    }
    ScatterProblem problem = Lower<ScatterProblem>(call);
    PlaceValue(problem.rule, problem.at.dense, value);
    CheckIndices(problem.at);
    if (problem.at.table.size > 0) Scatter(problem, scratch);
  }

  void PlaceValue(const ScatterRule& rule, TensorView& dense, std::byte* room) const {
    if (!rule.value) return;
    const Call::Argument& value = *rule.value;
    const bool whole = !IsFloat(value.scalar_dtype);
    const void* given = whole ? static_cast<const void*>(&value.integer) : &value.number;
    const DType held = !whole ? kFloat64 : value.scalar_dtype == kUint64 ? kUint64 : kInt64;
    Mover(settings_).Copy({static_cast<const std::byte*>(given), held}, {room, dense.dtype}, 1, 1);
    dense.base = room;
  }

  int64_t bytes_to_resolve_ = 0;
};

// For whole rows that replace the table's.
class RowCopyTask final : public ScatterTask {
 public:
  RowCopyTask(const Call& call, const Settings& settings) : ScatterTask(call, settings) {}

 private:
  struct RowRange {
    int64_t first, end;
  };

  // With rows enough, each thread reads all the indices and writes a range of the table's rows.
  static bool SharesRows(const Indexing& at) { return at.picks.size() >= 16; }

  EvenSplit Split(const Indexing& at) const {
    if (!SharesRows(at)) return SplitLanes(at, at.picks.size());
    const int64_t row_bytes = at.lanes.size() * SizeOf(at.table.dtype);
    return SplitEvenly(at.picks.size(), CeilDiv(kCopyBytesPerThread, row_bytes), team_);
  }

  // Where some of the indices lie. Writes into a cache keep to a small part of it.
  static RowRange SampledRange(const Indexing& at) {
    constexpr int64_t kSamples = 16;
    RowRange range{at.extent, 0};
    for (int64_t k = 0; k < kSamples; ++k) {
      const int64_t pick = (at.picks.size() - 1) * k / (kSamples - 1);
      const int64_t row = IndexAt(at.index, at.picks.OffsetsOf(pick)[kIndex]);
      range = {std::min(range.first, row), std::max(range.end, row + 1)};
    }
    return range;
  }

  void Scatter(const ScatterProblem& problem, std::byte* /*scratch*/) const override {
    const Indexing& at = problem.at;
    CopyStart(at);
    if (at.empty()) return;
    const EvenSplit split = Split(at);
    const bool shares_rows = SharesRows(at) && split.parts > 1;
    const RowRange busy = shares_rows ? SampledRange(at) : RowRange{};
    const EvenSplit shares{busy.end - busy.first, split.parts};
    InParallel(split, [&](int part, int64_t first, int64_t end) {
      const Mover mover(settings_, at.dense.size * SizeOf(at.dense.dtype));
      RowRange own{0, at.extent};
      if (shares_rows && part > 0) own.first = busy.first + shares.FirstOf(part);
      if (shares_rows && part + 1 < split.parts) own.end = busy.first + shares.FirstOf(part + 1);
      const auto copy_run = [&](const Offsets& lane, int64_t /*done*/, int64_t lanes) {
        at.picks.ForEachRun(0, at.picks.size(), [&](const Offsets& pick, int64_t, int64_t picks) {
          CopyRows(at, mover, Advanced(lane, pick, 1), lanes, picks, own);
        });
      };
      SharesRows(at) ? at.lanes.ForEachRun(0, at.lanes.size(), copy_run)
                     : at.lanes.ForEachRun(first, end - first, copy_run);
    });
  }

  static void CopyRows(const Indexing& at, const Mover& mover, const Offsets& offsets,
                       int64_t lanes, int64_t picks, RowRange range) {
    constexpr int64_t kBatch = 512, kAhead = 4, kMostFetched = 512;
    const Offsets &across = at.lanes[0].strides, &along = at.picks[0].strides;
    const Source from{ElementAt(at.dense, offsets[kDense]), at.dense.dtype, across[kDense],
                      along[kDense]};
    const Target to{ElementAt(at.table, offsets[kTable]), at.table.dtype, across[kTable], at.step};
    const int64_t fetched = to.stride == 1 ? std::min(lanes * SizeOf(to.dtype), kMostFetched) : 0;
    struct {
      int64_t pick, row;
    } own[kBatch];
    for (int64_t first = 0; first < picks; first += kBatch) {
      int64_t count = 0;
      WithIndices(IndicesAt(at.index, offsets[kIndex], along[kIndex]), [&](auto indices) {
        for (int64_t pick = first, end = std::min(first + kBatch, picks); pick < end; ++pick) {
          const int64_t row = indices[pick];
          own[count] = {pick, row};
          count += static_cast<uint64_t>(row - range.first) < uint64_t(range.end - range.first);
        }
      });
      for (int64_t k = 0; k < count; ++k) {
        if (k + kAhead < count) {
          mover.Prefetch(to.At(own[k + kAhead].row, 0).data, fetched);
          if (from.stride == 1) mover.Prefetch(from.At(own[k + kAhead].pick, 0).data, fetched);
        }
        mover.Copy(from.At(own[k].pick, 0), to.At(own[k].row, 0), 1, lanes);
      }
    }
  }

  Description Describe(const Call& call) const override {
    const Indexing at = Planned(call).at;
    return DescribeIndexing(at, Split(at), SharesRows(at) ? kSharedRowsNote : kSharedLanesNote);
  }
};

// For whole rows that are merged into the table's.
class SortedRowsTask final : public ScatterTask {
 public:
  SortedRowsTask(const Call& call, const Settings& settings) : ScatterTask(call, settings) {
    scratch_bytes_ += 2 * Planned(call).at.picks.size() * int64_t{sizeof(RowTerm)};
  }

 private:
  void Scatter(const ScatterProblem& problem, std::byte* scratch) const override {
    const Indexing& at = problem.at;
    if (!WritesEveryRow(at)) CopyStart(at);
    RowTerm* const listed = reinterpret_cast<RowTerm*>(scratch);
    int64_t count = 0;
    const Offsets& along = at.picks[0].strides;
    at.picks.ForEachRun(0, at.picks.size(), [&](const Offsets& offsets, int64_t, int64_t length) {
      for (int64_t k = 0; k < length; ++k) {
        const int64_t row = IndexAt(at.index, offsets[kIndex] + k * along[kIndex]);
        if (row == problem.ignored_index) continue;
        listed[count++] = {row, offsets[kDense] + k * along[kDense], problem.rule.factor};
      }
    });
    const SortedTerms terms = SortByRow(listed, count, at.extent);
    InParallel(SplitRows(at, count, team_), [&](int /*part*/, int64_t first, int64_t end) {
      MergeRows(settings_, problem, terms, RowAt(at, terms, first), RowAt(at, terms, end));
    });
  }

  Description Describe(const Call& call) const override {
    const Indexing at = Planned(call).at;
    return DescribeIndexing(at, SplitRows(at, at.picks.size(), team_),
                            "The indices are sorted, and threads take rows with equal work.");
  }
};

// For an index per element, and for short rows. Results are kept in the table if it has their type,
// or in a window of the workspace.
class LaneTask final : public ScatterTask {
 public:
  LaneTask(const Call& call, const Settings& settings) : ScatterTask(call, settings) {
    constexpr int64_t kLeastSharedPicks = 32 << 10, kLeastSharedBytes = 16 << 20;
    const ScatterProblem problem = Planned(call);
    const Indexing& at = problem.at;
    if (at.empty()) return;
    const int64_t picks = at.picks.size(), size = SizeOf(WorkingType(problem));
    const int64_t neighbours = at.LanesAreInner() ? std::min(at.lanes[0].size, kTermStretch) : 1;
    // With terms enough to pay for it, a packed window stays in the cache where wide rows do not.
    const bool packs =
        neighbours >= kWideRow && picks >= at.extent && at.extent >= kWideRow && !at.has_gaps;
    in_table_ = CanMergeInPlace(problem) && !packs;
    window_ =
        in_table_ ? SumWindow{at.extent, neighbours} : PlanSumWindow(at.extent, picks, neighbours);
    split_ = SplitLanes(at, picks + (in_table_ && IsJoint(call) ? 0 : at.extent));
    // Beyond the caches, reading every index costs a thread less than the misses that it is spared.
    shares_rows_ = split_.parts == 1 && team_ > 1 && picks >= kLeastSharedPicks &&
                   at.extent * at.lanes.size() >= kLeastSharedBytes / size;
    if (shares_rows_) {
      split_ =
          SplitEvenly(at.extent, CeilDiv(kLeastSharedBytes / 2 / size, at.lanes.size()), team_);
      window_.rows = std::min(window_.rows, CeilDiv(at.extent, split_.parts));
    }
    if (in_table_) return;
    const int64_t cells = window_.rows * window_.lanes;
    results_bytes_ = window_bytes_ = RoundUp(cells * size, kCacheLine);
    if (problem.rule.merging == Merging::kMean) window_bytes_ += RoundUp(cells * 8, kCacheLine);
    scratch_bytes_ += window_bytes_ * split_.parts;
  }

 private:
  static constexpr int64_t kWideRow = 256, kFewLanes = 8;

  // Some lanes that lie side by side, and some of the table's rows.
  struct Patch {
    Offsets offsets;
    int64_t lanes, first_row, rows;
  };

  void Scatter(const ScatterProblem& problem, std::byte* scratch) const override {
    const Indexing& at = problem.at;
    if (!WritesEveryRow(at)) CopyStart(at);
    if (at.empty()) return;
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      MergeStager stager(settings_, problem);
      const int64_t first_row = shares_rows_ ? first : 0, end_row = shares_rows_ ? end : at.extent;
      const auto merge_run = [&](const Offsets& offsets, int64_t /*done*/, int64_t count) {
        for (int64_t lane = 0; lane < count; lane += window_.lanes) {
          for (int64_t row = first_row; row < end_row; row += window_.rows) {
            const Patch patch{Advanced(offsets, at.lanes[0].strides, lane),
                              std::min(window_.lanes, count - lane), row,
                              std::min(window_.rows, end_row - row)};
            MergePatch(problem, stager, patch, scratch + part * window_bytes_);
          }
        }
      };
      shares_rows_ ? at.lanes.ForEachRun(0, at.lanes.size(), merge_run)
                   : at.lanes.ForEachRun(first, end - first, merge_run);
    });
  }

  void MergePatch(const ScatterProblem& problem, MergeStager& stager, const Patch& patch,
                  std::byte* window) const {
    const Indexing& at = problem.at;
    const ScatterRule& rule = problem.rule;
    const Offsets& across = at.lanes[0].strides;
    const TensorView& whole_start = at.start.value();
    const Target table{ElementAt(at.table, patch.offsets[kTable] + patch.first_row * at.step),
                       at.table.dtype, across[kTable], at.step};
    const Source start{
        ElementAt(whole_start, patch.offsets[kStart] + patch.first_row * at.start_step),
        whole_start.dtype, across[kStart], at.start_step};
    const Target results = in_table_ ? table : Target{window, stager.type, 1, patch.lanes};
    if (!in_table_ || WritesEveryRow(at)) stager.Load(start, results, patch.rows, patch.lanes);

    alignas(kCacheLine) std::byte constants[kTermStretchBytes];
    const int64_t longest = std::min(std::max(at.picks.size(), patch.lanes), kTermStretch);
    if (!rule.with_start && rule.merging != Merging::kLast) {
      FillWithIdentity(rule.merging, stager.type, constants, longest);
      Sweep(problem, stager, patch, Merging::kLast, results, constants);
    }
    Sweep(problem, stager, patch, rule.merging, results, nullptr);
    if (rule.merging == Merging::kMean) {
      const Target counts{window + results_bytes_, kFloat64, 1, patch.lanes};
      std::memset(counts.data, 0, patch.rows * patch.lanes * sizeof(double));
      FillWithIdentity(Merging::kProduct, kFloat64, constants, longest);
      Sweep(problem, stager, patch, Merging::kSum, counts, constants);
      stager.Average(window, patch.rows * patch.lanes, reinterpret_cast<double*>(counts.data),
                     false, rule.with_start ? 1 : 0);
    }
    if (!in_table_) stager.Store(window, table, patch.rows, patch.lanes);
  }

  // Takes every pick of a patch to its results. With `constants`, those stand for all the terms.
  static void Sweep(const ScatterProblem& problem, MergeStager& stager, const Patch& patch,
                    Merging merging, const Target& results, const std::byte* constants) {
    const Indexing& at = problem.at;
    const Offsets &across = at.lanes[0].strides, &along = at.picks[0].strides;
    TablePart part{results};
    if (patch.rows < at.extent) part = {results, patch.first_row, patch.rows};
    const auto merge = [&](const Offsets& from, const Offsets& strides, int64_t count) {
      const std::byte* terms = constants != nullptr ? constants
                                                    : stager.Terms(from[kDense], strides[kDense],
                                                                   count, problem.rule.factor);
      MergeEach(merging, terms, IndicesAt(at.index, from[kIndex], strides[kIndex]), count, part);
    };
    // A run of terms goes across the lanes for one pick, or else along the picks of one lane.
    at.picks.ForEachRun(0, at.picks.size(), [&](const Offsets& run, int64_t, int64_t picks) {
      const Offsets offsets = Advanced(patch.offsets, run, 1);
      for (int64_t pick = 0; pick < picks && patch.lanes >= kFewLanes; ++pick) {
        if (patch.lanes < kWideRow && pick + 4 < picks) {
          for (const auto& [view, operand] : {std::pair{&at.index, kIndex}, {&at.dense, kDense}}) {
            stager.cached.Prefetch(ElementAt(*view, offsets[operand] + (pick + 4) * along[operand]),
                                   across[operand] == 1 ? patch.lanes * SizeOf(view->dtype) : 1);
          }
        }
        merge(Advanced(offsets, along, pick), across, patch.lanes);
      }
      for (int64_t pick = 0; pick < picks && patch.lanes < kFewLanes; pick += kTermStretch) {
        for (int64_t lane = 0; lane < patch.lanes; ++lane) {
          part.sheet = {results.At(0, lane).data, results.dtype, 0, results.pitch};
          merge(Advanced(Advanced(offsets, along, pick), across, lane), along,
                std::min(kTermStretch, picks - pick));
        }
      }
    });
  }

  Description Describe(const Call& call) const override {
    Description description = DescribeIndexing(Planned(call).at, split_,
                                               shares_rows_ ? kSharedRowsNote : kSharedLanesNote);
    description.plan.Add("windowRows", window_.rows).Add("windowLanes", window_.lanes);
    return description;
  }

  EvenSplit split_;
  SumWindow window_ = {};
  int64_t results_bytes_ = 0, window_bytes_ = 0;
  bool in_table_ = true, shares_rows_ = false;
};

}  // namespace

std::string WhyNoRowCopies(const Call& call, const Settings& /*settings*/) {
  const ScatterProblem problem = Planned(call);
  if (problem.rule.merging != Merging::kLast) return "the terms are merged with the table's";
  return PicksLongRows(problem.at) ? "" : "an index does not pick a long row";
}

std::string WhyNoSortedRows(const Call& call, const Settings& /*settings*/) {
  constexpr int64_t kMostRowsPerPick = 32;
  const ScatterProblem problem = Planned(call);
  const Indexing& at = problem.at;
  if (!at.start) return "";
  if (problem.rule.merging == Merging::kLast) return "the terms replace the table's";
  for (int k = 0; k < at.lanes.rank() && at.lanes.size() > 1; ++k) {
    if (at.lanes[k].strides[kIndex] != 0) return "an index does not pick a whole row";
  }
  // A window would pass over every row, and so also over what lies between them.
  const bool is_sparse = at.has_gaps || at.extent / kMostRowsPerPick > at.picks.size();
  if (PicksLongRows(at) || (is_sparse && !CanMergeInPlace(problem))) return "";
  return "rows are short or strided";
}

std::shared_ptr<Task> PlanRowCopies(const Call& call, const Settings& settings, Device& device) {
  return Plan<RowCopyTask>(call, settings, device);
}

std::shared_ptr<Task> PlanSortedRows(const Call& call, const Settings& settings, Device& device) {
  return Plan<SortedRowsTask>(call, settings, device);
}

std::shared_ptr<Task> PlanLanes(const Call& call, const Settings& settings, Device& device) {
  return Plan<LaneTask>(call, settings, device);
}

}  // namespace opsnn::cpu
