// Writes into a table at the places that indices give. A first stage gives the table its start.
//
// Sums that lose nothing by it are added atomically. Otherwise a row belongs to the tile that holds
// the first item with its key, and that tile merges all of the row's terms, in order.
#include <bit>
#include <bitset>
#include <cstring>

#include "backend/cpu/movement/merging.h"
#include "backend/sim/movement/copy.h"
#include "backend/sim/movement/indexed_rows.h"
#include "backend/sim/movement/kernels.h"
#include "core/error.h"
#include "engine/lowering.h"
#include "engine/strided_copy.h"

namespace opsnn::sim::movement {
namespace {

struct Scattering {
  IndexedRows rows;
  ScatterProblem problem;        // For its rule and its dtypes.
  std::optional<Element> value;  // Of every term.
  bool adds_atomically;
  const Settings& settings;

  bool replaces() const { return problem.rule.merging == Merging::kLast; }
  // Cores may store one value to the same place in any order.
  bool keeps_order() const { return !adds_atomically && !(replaces() && value); }

  int64_t KeysToHold(const TileGrid& grid) const {
    const int64_t wanted = adds_atomically ? kSmallCopyBytes / SizeOf(kInt32) : 2048;
    return std::max(grid.extent(0), std::min(grid.largest() / 2, wanted));
  }

  // The order costs each tile a read of all the keys of its group, so the time grows as a square.
  void DeclineIfTooSlow(const TileGrid& grid) const {
    const double keys = static_cast<double>(grid.tiles()) * static_cast<double>(rows.group());
    const double loads =
        keys / static_cast<double>(KeysToHold(grid)) * static_cast<double>(rows.Queues(1).size());
    const int64_t most_loads = std::min(8 * grid.elements() + 4096, grid.cores() << 18);
    if (!keeps_order() || (keys <= 0x1p32 && loads <= static_cast<double>(most_loads))) return;
    Fail(Fault::kUnsupported, "to keep their order, each of ", grid.tiles(), " tiles of ",
         grid.largest(), " terms would have to read ", rows.group(), " indices");
  }
};

// One core's part of the stage that scatters.
class Scatterer {
 public:
  enum Queue { kTerms, kStarts, kResults, kSums, kOwned };

  static std::vector<QueueNeed> Queues(const Scattering& s, const TileGrid& grid) {
    std::vector<QueueNeed> queues;
    if (!s.adds_atomically) {
      const Indexing& at = s.problem.at;
      const int64_t merged = s.replaces() ? 1 : grid.largest();
      // A row that a tile owns has a key, a count of terms and an item that is still to be read.
      queues = {
          {"start", at.dense.dtype, merged},
          {"table", at.table.dtype, at.table.dtype != at.dense.dtype ? grid.largest() : merged},
          {"sums", cpu::WorkingType(s.problem), merged, true},
          {"owned", kInt64, 3 * grid.extent(0), true}};
    }
    for (QueueNeed& queue : s.rows.Queues(s.KeysToHold(grid))) queues.push_back(std::move(queue));
    return queues;
  }

  Scatterer(Core& core, const Scattering& s, const TileGrid& grid)
      : core_(core),
        s_(s),
        with_data_(core.machine().with_data),
        batch_(grid.extent(0)),
        reader_(core, s.rows, s.adds_atomically ? kTerms + 1 : kOwned + 1, s.KeysToHold(grid)),
        local_(s.problem),
        stager_(s.settings, local_) {}

  void AddAtomically(const Tile& tile) {
    const Span &items = tile.span(0), &row = tile.span(1);
    const int64_t* const keys = reader_.From(items.first, items.count).data;
    Core::Operand terms{core_.Load(kTerms, tile.box), true};
    const ScatterRule& rule = local_.rule;
    const bool changes = rule.factor != 1 || rule.whole_factor != 1 || local_.ignored_index >= 0;
    if (changes && core_.Compute({&terms, 1}, tile.box.count(), 2)) {
      const int size = SizeOf(terms.dtype);
      ForEachStretch(terms, 0, tile.box.count(), [&](auto* scaled, int64_t done, int64_t count) {
        std::memmove(terms.data + done * size, scaled, count * size);
      });
      for (int64_t k = 0; k < items.count; ++k) {
        if (keys[k] != local_.ignored_index) continue;
        std::memset(terms.data + k * row.count * size, 0, row.count * size);
      }
    }
    core_.Store({s_.rows.table(), {Span::Picked(keys, items.count), row}}, terms.buffer,
                Merge::kAtomicAdd);
  }

  void MergeInOrder(const Tile& tile) {
    const Span& items = tile.span(0);
    const int64_t group = s_.rows.group(), end = RoundUp(items.first + items.count, group);
    row_ = tile.span(1);
    owned_ = core_.local().Acquire(kOwned);
    FindOwnedRows(items);
    if (rows_ > 0) s_.replaces() ? Replace(items.first, end) : Combine(items.first, end);
    core_.Release(owned_);
  }

 private:
  // Calls visit(terms in the working type and with their factor, how many came before, count).
  template <class Visit>
  void ForEachStretch(const Core::Operand& terms, int64_t first, int64_t count,
                      const Visit& visit) {
    local_.at.dense.base = terms.data;
    local_.at.dense.offset = 0;
    for (int64_t done = 0; done < count; done += cpu::kTermStretch) {
      const int64_t length = std::min(cpu::kTermStretch, count - done);
      visit(stager_.Terms(first + done, 1, length, local_.rule.factor), done, length);
    }
  }

  // Calls found(item, the place of its key in keys_) for items [first, end), by binary search.
  void Search(int64_t first, int64_t end, const std::function<void(int64_t, size_t)>& found) {
    while (first < end) {
      const KeyReader::Keys keys = reader_.From(first, 1);
      const int64_t count = std::min(keys.count, end - first);
      Core::Operand both[] = {{keys.buffer}, {owned_, false, rows_}};
      core_.Compute(both, count, 2.0 * std::bit_width<uint64_t>(rows_));
      for (int64_t k = 0; k < count && with_data_; ++k) {
        const int64_t key = keys.data[k];
        if (!may_own_[key % may_own_.size()] || key > keys_.back()) continue;
        const auto place = std::ranges::lower_bound(keys_, key);
        if (*place == key) found(first + k, place - keys_.begin());
      }
      first += count;
    }
  }

  // A run without data takes all keys to differ.
  void FindOwnedRows(const Span& items) {
    const KeyReader::Keys keys = reader_.From(items.first, items.count);
    Core::Operand both[] = {{keys.buffer}, {owned_, true}};
    rows_ = items.count;
    if (core_.Compute(both, rows_, 4.0 * std::bit_width<uint64_t>(rows_))) {
      keys_.assign(keys.data, keys.data + rows_);
      std::ranges::sort(keys_);
      keys_.erase(std::unique(keys_.begin(), keys_.end()), keys_.end());
      may_own_.reset();
      for (const int64_t key : keys_) may_own_.set(key % may_own_.size());
    }
    std::vector<bool> came_before(keys_.size());
    Search(items.first - (s_.keeps_order() ? items.first % s_.rows.group() : 0), items.first,
           [&](int64_t /*item*/, size_t place) { came_before[place] = true; });
    if (!with_data_) return;
    rows_ = 0;
    for (size_t k = 0; k < keys_.size(); ++k) {
      const bool is_left_out = keys_[k] < 0 || keys_[k] == local_.ignored_index;
      if (!came_before[k] && !is_left_out) keys_[rows_++] = keys_[k];
    }
    keys_.resize(rows_);
  }

  GlobalBox RowsOf(int tensor, const std::vector<int64_t>& picks, int64_t count) const {
    return {tensor, {Span::Picked(with_data_ ? picks.data() : nullptr, count), row_}};
  }

  Buffer LoadTerms(const std::vector<int64_t>& items, int64_t count) {
    if (!s_.value) return core_.Load(kTerms, RowsOf(s_.rows.dense(), items, count));
    Core::Operand terms{core_.local().Acquire(kTerms), true};
    if (core_.Compute({&terms, 1}, count * row_.count, 1)) {
      CopyElements(SizeOf(terms.dtype), terms.data, 1, s_.value->data(), 0, count * row_.count);
    }
    return terms.buffer;
  }

  void Replace(int64_t first, int64_t end) {
    std::vector<int64_t> last(keys_.size());
    if (s_.keeps_order())
      Search(first, end, [&](int64_t item, size_t place) { last[place] = item; });
    Buffer terms = LoadTerms(last, rows_);
    if (local_.at.table.dtype != local_.at.dense.dtype) {
      terms = Converted(core_, terms, rows_ * row_.count, kResults);
    }
    core_.Store(RowsOf(s_.rows.table(), keys_, rows_), terms);
  }

  void Combine(int64_t first, int64_t end) {
    const Merging merging = local_.rule.merging;
    const bool with_start = local_.rule.with_start && local_.at.start;
    const GlobalBox table = RowsOf(s_.rows.table(), keys_, rows_);
    const int64_t width = row_.count, count = rows_ * width;
    Core::Operand sums{core_.local().Acquire(kSums), true, count};
    if (with_start) {
      Core::Operand both[] = {sums,
                              {LoadBox(core_, kStarts, RowsOf(s_.rows.start(), keys_, rows_))}};
      if (core_.Compute(both, count, 1)) {
        stager_.cached.Copy({both[1].data, both[1].dtype}, {both[0].data, stager_.type}, 1, count);
      }
      core_.Release(both[1].buffer);
    } else if (core_.Compute({&sums, 1}, count, 1)) {
      cpu::FillWithIdentity(merging, stager_.type, sums.data, count);
    }

    std::vector<int64_t> items, places;
    std::vector<double> terms_in_row(keys_.size());
    const auto merge = [&](int64_t found) {
      Core::Operand both[] = {sums, {LoadTerms(items, found)}};
      const bool with_data = core_.Compute(both, found * width, 2);
      for (int64_t k = 0; k < found && with_data; ++k) {
        const cpu::Target all{both[0].data, stager_.type, 1, width};
        ForEachStretch(both[1], k * width, width, [&](auto* terms, int64_t done, int64_t length) {
          const cpu::Indices place{reinterpret_cast<const std::byte*>(&places[k]), kInt64, 0};
          cpu::MergeEach(merging, terms, place, length, {all.At(0, done)});
        });
      }
      core_.Release(both[1].buffer);
      items.clear();
      places.clear();
    };
    Search(first, end, [&](int64_t item, size_t place) {
      items.push_back(item);
      places.push_back(static_cast<int64_t>(place));
      ++terms_in_row[place];
      if (std::ssize(items) == batch_) merge(batch_);
    });
    if (!with_data_ || !items.empty()) merge(with_data_ ? std::ssize(items) : rows_);

    Core::Operand both[] = {sums, {core_.local().Acquire(kResults), true}};
    if (core_.Compute(both, count, merging == Merging::kMean ? 2 : 1)) {
      for (int64_t k = 0; k < rows_ && merging == Merging::kMean; ++k) {
        stager_.Average(both[0].data + k * width * SizeOf(stager_.type), width, &terms_in_row[k],
                        true, with_start ? 1 : 0);
      }
      stager_.Store(both[0].data, {both[1].data, both[1].dtype}, 1, count);
    }
    core_.Release(sums.buffer);
    core_.Store(table, both[1].buffer);
  }

  Core& core_;
  const Scattering& s_;
  const bool with_data_;
  const int64_t batch_;  // How many items' terms a buffer holds.
  KeyReader reader_;
  ScatterProblem local_;  // Its dense tensor is a buffer of terms.
  cpu::MergeStager stager_;

  // Of the present tile: its part of each row, and the rows that it owns, sorted.
  Span row_;
  Buffer owned_{};
  int64_t rows_ = 0;
  std::vector<int64_t> keys_;
  std::bitset<1 << 16> may_own_;  // Spares the host most searches.
};

bool AddsAtomically(const ScatterProblem& problem, const Settings& settings) {
  const ScatterRule& rule = problem.rule;
  const DType dtype = problem.at.dense.dtype;
  return rule.merging == Merging::kSum && rule.with_start && !rule.value &&
         dtype == problem.at.table.dtype && dtype == cpu::WorkingType(problem) &&
         settings.enabled(Switch::kAtomicAdd);
}

// Fills the table with zeros, if it has no start.
void AddStart(TiledKernel& kernel, const TiledCall& given, const TensorView& table,
              const TensorView* start) {
  const Call& call = given.call;
  const bool is_in_place = call.op->in_place || (call.written & ~call.op->sorts.read) == 0;
  if (table.size == 0 || is_in_place) return;
  const auto tensor_of = [](std::string name, const TensorView& view) {
    return GlobalTensor{std::move(name), {}, view.dtype, DataOf(view)};
  };
  BoundMove move{Move(Box(table, start != nullptr ? *start : table)), tensor_of("table", table)};
  if (start != nullptr) move.from = tensor_of("start", *start);
  AddMoves(kernel, "start", {std::move(move)}, {}, given.settings);
}

}  // namespace

void AddScatter(TiledKernel& kernel, const TiledCall& given, std::string stage,
                const IndexedRows& rows, const ScatterProblem& problem) {
  const auto s = std::make_shared<Scattering>(
      Scattering{rows, problem, {}, AddsAtomically(problem, given.settings), given.settings});
  const ScatterRule& rule = s->problem.rule;
  const DType dtype = s->problem.at.dense.dtype;
  if (const auto& value = rule.value) {
    s->value = ElementOf({value->number, value->integer, value->scalar_dtype, dtype}, dtype,
                         given.settings);
  }
  kernel.note = s->adds_atomically
                    ? "Each tile of terms is added to the rows that its indices pick, atomically."
                    : "The tile with a row's first index merges all of that row's terms, in order.";

  const auto queues = [s](const TileGrid& grid) { return Scatterer::Queues(*s, grid); };
  const auto run = [s](Core& core, const TileGrid& grid) {
    Scatterer scatterer(core, *s, grid);
    grid.ForEachTile(core.index(), [&](const Tile& tile) {
      s->adds_atomically ? scatterer.AddAtomically(tile) : scatterer.MergeInOrder(tile);
    });
  };
  kernel.stages.push_back({std::move(stage), {{{{s->rows.dense()}}}}, run, queues});
  kernel.stages.back().decline = [s](const TileGrid& grid) { s->DeclineIfTooSlow(grid); };
}

TiledKernel ScatterKernel(const TiledCall& given) {
  constexpr IndexedRows::Use kUse = IndexedRows::Use::kScatter;
  TiledKernel kernel{"There are no terms, so the table only gets its start."};
  if (given.call.op->lowering->engine == ScatterProblem::kEngine) {
    const auto problem = Lower<ScatterProblem>(given.call);
    AddStart(kernel, given, problem.at.table, problem.at.start ? &*problem.at.start : nullptr);
    // With one axis of picks, each row's terms keep their order however the axes are sorted.
    const bool sorts = AddsAtomically(problem, given.settings) && problem.at.picks.rank() == 1;
    const IndexedRows rows(kernel, given, sorts ? IndexedRows::Use::kAtomicScatter : kUse,
                           problem.at);
    if (!rows.empty()) AddScatter(kernel, given, "scatter", rows, problem);
    return kernel;
  }
  const auto problem = Lower<JointScatterProblem>(given.call);
  AddStart(kernel, given, problem.joint.table, problem.start);
  const IndexedRows rows(kernel, given, kUse, problem.joint, problem.dense);
  if (rows.empty()) return kernel;
  AddScatter(kernel, given, "scatter", rows,
             {Merged(problem.joint, problem.dense, nullptr).at, problem.rule});
  return kernel;
}

}  // namespace opsnn::sim::movement
