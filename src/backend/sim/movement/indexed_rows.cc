#include "backend/sim/movement/indexed_rows.h"

#include "core/error.h"
#include "math/element.h"

namespace opsnn::sim::movement {
namespace {

using IndexOperand = Indexing::Operand;

// A stretch of keys starts on a block of the indices, which may put so many before the first
// wanted.
int64_t KeysInBlock(int64_t block_bytes) { return CeilDiv(block_bytes, SizeOf(kInt32)); }
int64_t KeyCapacity(int64_t keys, int64_t block_bytes) { return keys + KeysInBlock(block_bytes); }
int64_t MaskCapacity(int64_t keys, int64_t block_bytes) { return RoundUp(4 * keys, block_bytes); }

// With stand-ins for the numbers of each mask's true elements, of which only the length is used.
JointIndices WithMasksCounted(const JointIndices& joint, const TensorView& dense, bool is_result) {
  std::vector<TensorView> numbers;
  for (const Subscript& each : joint.subscripts()) {
    if (each.is_mask()) numbers.push_back(DenseView(kInt64, Shape{CountTrue(each.index)}));
  }
  JointIndices plain = joint;
  plain.ReplaceMasks(numbers);
  const Shape shape = plain.ResultShape();
  if (!is_result) {
    ExpectBroadcastsTo("values", dense, shape);
  } else if (!std::ranges::equal(shape, joint.ResultShape())) {
    Refuse("out: expected shape ", shape, " for these masks, given ", dense.shape());
  }
  return plain;
}

}  // namespace

void ExpectIndicesWithin(std::string_view name, const TensorView& index, int64_t least,
                         int64_t end) {
  if (index.size == 0) return;
  uint32_t stepped = 0;
  for (int k = 0; k < index.rank; ++k) stepped |= StepOf(index, k) != 0 ? 1U << k : 0;
  const GlobalAxis all = JoinedAxis(index, stepped);
  all.ForEachRun(0, all.size(), [&](const auto& at, int64_t /*done*/, int64_t length) {
    for (int64_t k = 0; k < length; ++k) {
      const int64_t value =
          LoadInteger(index.dtype, ElementAt(index, at[0] + k * all[0].strides[0]));
      if (value < least || value >= end) RefuseIndex(name, index, least, end);
    }
  });
}

int64_t CountTrue(const TensorView& mask) {
  const GlobalAxis all = RowMajorAxis(mask);
  int64_t trues = 0;
  all.ForEachRun(0, mask.size, [&](const auto& at, int64_t /*done*/, int64_t length) {
    for (int64_t k = 0; k < length; ++k) {
      trues += *ElementAt(mask, at[0] + k * all[0].strides[0]) != std::byte{0} ? 1 : 0;
    }
  });
  return trues;
}

IndexedRows::IndexedRows(TiledKernel& kernel, const TiledCall& given, Use use, const Indexing& at)
    : block_bytes_(given.profile.block_bytes) {
  if (given.with_data) ExpectIndicesWithin(at.index_name, at.index, 0, at.extent);
  if (at.empty()) return;
  Arrange(kernel, use, at, PlainAxis(at.extent, at.step), at.table, use != Use::kScatter);
  const int index = kernel.Add(at.index_name, GlobalTensor::Role::kInput, at.index,
                               {Joined(items_, IndexOperand::kIndex)});
  terms_.push_back({std::string(at.index_name), at.index.dtype, index, 1, 0});
}

IndexedRows::IndexedRows(TiledKernel& kernel, const TiledCall& given, Use use,
                         const JointIndices& joint, const TensorView& dense)
    : block_bytes_(given.profile.block_bytes) {
  const bool counts = given.with_data && joint.has_masks();
  const JointIndices plain = counts ? WithMasksCounted(joint, dense, use == Use::kGather) : joint;
  const Shape result = joint.is_flat() ? Shape(dense.shape()) : plain.ResultShape();
  if (std::ranges::count(result, 0) > 0) return;
  uint32_t indexed = 0;
  for (const Subscript& each : joint.subscripts()) {
    indexed |= ((1U << each.axes) - 1) << each.axis;
    if (!given.with_data || each.is_mask()) continue;
    const int64_t extent = joint.ExtentOf(each);
    ExpectIndicesWithin(joint.NameOf(each), each.index, joint.wraps ? -extent : 0, extent);
  }
  if (joint.table.size == 0) return;

  const GlobalAxis rows = JoinedAxis(joint.table, indexed);
  const Indexing::Walk outer =
      Arrange(kernel, use, Merged(plain, dense, nullptr).at, rows, joint.table, false);
  const Shape& picks = plain.picks;
  if (joint.has_masks()) last_picks_ = picks[picks.rank() - 1];
  int64_t weight = rows.size();
  for (size_t k = 0; k < joint.subscripts().size(); ++k) {
    const Subscript& each = joint.subscripts()[k];
    const int64_t extent = joint.ExtentOf(each);
    Term term{joint.NameOf(each), each.index.dtype, 0, weight /= extent, joint.wraps ? extent : 0};
    GlobalAxis axis;
    if (each.is_mask()) {
      axis = RowMajorAxis(each.index);
      term.trues = counts ? plain.subscripts()[k].index.size : std::min(last_picks_, extent);
    } else {
      for (int p = picks.rank() - 1, own = each.index.rank - 1; p >= 0; --p, --own) {
        axis.Add(picks[p], {own < 0 ? 0 : StepOf(each.index, own)});
      }
      axis.Add(outer.size(), {0});
      axis.Merge();
    }
    term.tensor = kernel.Add(term.name, GlobalTensor::Role::kInput, each.index, {axis});
    terms_.push_back(std::move(term));
  }
}

IndexedRows::IndexedRows(TiledKernel& kernel, const TiledCall& given, int dense, int table,
                         Lookup lookup)
    : group_(kernel.tensors[dense].axes[0].size()),
      block_bytes_(given.profile.block_bytes),
      dense_(dense),
      table_(table) {
  items_.Add(group_, {});
  const int numbers = kernel.Add(lookup.name, GlobalTensor::Role::kInput, lookup.numbers,
                                 {RowMajorAxis(lookup.numbers)});
  terms_.push_back({std::string(lookup.name), lookup.numbers.dtype, numbers});
  lookup_ = std::move(lookup);
}

Indexing::Walk IndexedRows::Arrange(TiledKernel& kernel, Use use, const Indexing& at,
                                    GlobalAxis indexed, const TensorView& table, bool may_reorder) {
  constexpr IndexOperand kTable = Indexing::kTable, kDense = Indexing::kDense;
  const bool gathers = use == Use::kGather;
  // A gather keeps to the order of its result, so a row ends at the first axis with another index.
  int64_t nearest_item = INT64_MAX;
  for (const Indexing::Walk* walk : {&at.picks, &at.lanes}) {
    for (int k = 0; k < walk->rank() && gathers; ++k) {
      const auto& [size, strides] = (*walk)[k];
      if (size == 1 || (walk == &at.lanes && strides[Indexing::kIndex] == 0)) continue;
      nearest_item = std::min(nearest_item, std::abs(strides[kDense]));
    }
  }
  for (int k = 0; k < at.picks.rank(); ++k) {
    items_.Add(at.picks[k].size,
               {0, at.picks[k].strides[Indexing::kIndex], at.picks[k].strides[kDense]});
  }
  group_ = at.picks.size();
  Indexing::Walk row, outer;
  for (int k = 0; k < at.lanes.rank(); ++k) {
    const auto& [size, strides] = at.lanes[k];
    if (strides[Indexing::kIndex] == 0 && std::abs(strides[kDense]) < nearest_item) {
      row.Add(size, strides);
      continue;
    }
    items_.Add(size, {indexed.size(), strides[Indexing::kIndex], strides[kDense]});
    indexed.Add(size, {strides[kTable]});
    outer.Add(size, strides);
  }
  if (gathers) row.SortBy(kDense);
  if (may_reorder) items_.SortBy(kDense);
  // Merge gives strides of 1 to the sole item of a walk without axes, whose offsets are still 0.
  items_.Merge();
  indexed.Merge();

  using enum GlobalTensor::Role;
  dense_ = kernel.Add(gathers ? "out" : "terms", gathers ? kOutput : kInput, at.dense,
                      {Joined(items_, kDense), Joined(row, kDense)});
  table_ = kernel.Add("table", gathers ? kInput : kInOut, table, {indexed, Joined(row, kTable)});
  kernel.tensors[table_].writes = GlobalTensor::Coverage::kAnything;
  kernel.tensors[gathers ? dense_ : table_].shows_shares = true;
  start_ = table_;
  if (at.start && at.start->dtype != table.dtype) {
    GlobalAxis rows;
    rows.Add(at.extent, {at.start_step});
    for (int k = 0; k < outer.rank(); ++k)
      rows.Add(outer[k].size, {outer[k].strides[Indexing::kStart]});
    rows.Merge();
    start_ = kernel.Add("start", kInput, *at.start, {rows, Joined(row, Indexing::kStart)});
  }
  return outer;
}

std::vector<QueueNeed> IndexedRows::Queues(int64_t keys) const {
  const int64_t capacity = KeyCapacity(keys, block_bytes_);
  std::vector<QueueNeed> queues = {{"keys", kInt64, capacity}};
  for (const Term& term : terms_) {
    queues.push_back(
        {term.name, term.dtype, term.trues < 0 ? capacity : MaskCapacity(capacity, block_bytes_)});
  }
  return queues;
}

KeyReader::KeyReader(Core& core, const IndexedRows& rows, int64_t first_queue, int64_t keys)
    : core_(core),
      rows_(rows),
      first_queue_(first_queue),
      capacity_(KeyCapacity(keys, rows.block_bytes_)),
      cursors_(rows.terms_.size()) {}

KeyReader::Keys KeyReader::From(int64_t item, int64_t least) {
  if (item < first_ || item + least > first_ + count_) {
    if (count_ > 0) core_.Release(keys_.buffer);
    first_ = item - item % KeysInBlock(rows_.block_bytes_);
    count_ = std::min(capacity_, rows_.items() - first_);
    Read();
  }
  const int64_t skipped = item - first_;
  const auto* const data = reinterpret_cast<const int64_t*>(keys_.data);
  return {keys_.buffer.From(skipped), data != nullptr ? data + skipped : nullptr, count_ - skipped};
}

void KeyReader::Read() {
  const Indexing::Walk& items = rows_.items_;
  keys_ = {core_.local().Acquire(first_queue_), true};
  if (rows_.lookup_) return LookUp(*rows_.lookup_);
  const bool with_data = core_.Compute({&keys_, 1}, count_, 1);
  auto* const keys = reinterpret_cast<int64_t*>(keys_.data);
  if (with_data) {
    items.ForEachRun(first_, count_, [&](const auto& at, int64_t done, int64_t length) {
      for (int64_t k = 0; k < length; ++k) {
        keys[done + k] = at[Indexing::kTable] + k * items[0].strides[Indexing::kTable];
      }
    });
  }
  for (size_t t = 0; t < rows_.terms_.size(); ++t) {
    const IndexedRows::Term& term = rows_.terms_[t];
    if (term.trues >= 0) {
      for (int64_t k = with_data ? 0 : count_ - 1; k < count_; ++k) {
        const int64_t number =
            NthTrue(t, std::min((first_ + k) % rows_.last_picks_, term.trues - 1));
        if (with_data) keys[k] += term.weight * number;
      }
      core_.Compute({&keys_, 1}, count_, 2);
      continue;
    }
    Core::Operand both[] = {keys_,
                            {core_.Load(first_queue_ + 1 + t, {term.tensor, first_, count_})}};
    core_.Compute(both, count_, 4);
    for (int64_t k = 0; k < count_ && with_data; ++k) {
      const int64_t value = term.dtype == kInt64 ? LoadUnaligned<int64_t>(both[1].data + 8 * k)
                                                 : LoadUnaligned<int32_t>(both[1].data + 4 * k);
      keys[k] += term.weight * (value < 0 ? value + term.wrap : value);
    }
    core_.Release(both[1].buffer);
  }
}

void KeyReader::LookUp(const IndexedRows::Lookup& lookup) {
  const bool with_data = core_.Compute({&keys_, 1}, count_, 4);
  auto* const keys = reinterpret_cast<int64_t*>(keys_.data);
  for (int64_t k = 0; k < count_ && with_data; ++k) keys[k] = lookup.place(first_ + k);
  const GlobalBox box(rows_.terms_[0].tensor, {Span::Picked(keys, count_)});
  Core::Operand both[] = {keys_, {core_.Load(first_queue_ + 1, box)}};
  core_.Compute(both, count_, 4);
  for (int64_t k = 0; k < count_ && with_data; ++k) {
    const DType dtype = both[1].dtype;
    keys[k] = lookup.key(first_ + k, LoadInteger(dtype, both[1].data + k * SizeOf(dtype)));
  }
  core_.Release(both[1].buffer);
}

int64_t KeyReader::NthTrue(size_t term, int64_t nth) {
  MaskCursor& cursor = cursors_[term];
  if (!core_.machine().with_data) {
    // The true elements are taken to be evenly spread.
    const IndexedRows::Term& mask = rows_.terms_[term];
    const int64_t wanted = nth * (core_.tensor(mask.tensor).size() / mask.trues);
    while (wanted >= cursor.first + cursor.count) Hold(term, cursor.first + cursor.count);
    while (wanted < cursor.first) Hold(term, cursor.first - 1);
    return wanted;
  }
  while (cursor.nth != nth) {
    const int64_t step = nth > cursor.nth ? 1 : -1;
    cursor.at += step;
    if (cursor.at < cursor.first || cursor.at >= cursor.first + cursor.count) Hold(term, cursor.at);
    if (cursor.held.data[cursor.at - cursor.first] != std::byte{0}) cursor.nth += step;
  }
  return cursor.at;
}

void KeyReader::Hold(size_t term, int64_t element) {
  MaskCursor& cursor = cursors_[term];
  const int mask = rows_.terms_[term].tensor;
  const int64_t capacity = MaskCapacity(capacity_, rows_.block_bytes_);
  if (cursor.count > 0) core_.Release(cursor.held.buffer);
  cursor.first = element - element % capacity;
  cursor.count = std::min(capacity, core_.tensor(mask).size() - cursor.first);
  cursor.held = {core_.Load(first_queue_ + 1 + term, {mask, cursor.first, cursor.count})};
  core_.Compute({&cursor.held, 1}, cursor.count, 2);
}

}  // namespace opsnn::sim::movement
