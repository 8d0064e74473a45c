// Updates of a cache of keys and values, as scatters, gathers and copies. The lengths and starts of
// sequences shape a launch, so the host reads those; the cores read the slots and the page table.
#include "backend/cpu/caches/elements.h"
#include "backend/cpu/caches/steering.h"
#include "backend/sim/movement/copy.h"
#include "backend/sim/movement/indexed_rows.h"
#include "backend/sim/movement/kernels.h"
#include "engine/lowering.h"

namespace opsnn::sim::movement {
namespace {

// Either side of TokenRows, with an axis for its rows and one for a row's elements.
int AddTokenRows(TiledKernel& kernel, std::string_view name, GlobalTensor::Role role,
                 const TensorView& view) {
  const int tensor =
      kernel.Add(name, role, view, {JoinedAxis(view, 0b0011), JoinedAxis(view, 0b1100)});
  kernel.tensors[tensor].shows_shares = role != GlobalTensor::Role::kInput;
  if (role == GlobalTensor::Role::kInOut) {
    kernel.tensors[tensor].writes = GlobalTensor::Coverage::kAnything;
  }
  return tensor;
}

}  // namespace

TiledKernel CacheWriteKernel(const TiledCall& given) {
  const auto p = Lower<CacheWriteProblem>(given.call);
  if (given.with_data) cpu::CheckSlots(p);
  TiledKernel kernel{"There are no tokens."};
  if (p.one != nullptr) {
    const GlobalTensor one = ArgumentOf(given.call, *p.one, {});
    AddMoves(kernel, "check", {{Move(1), one}},
             ElementOf({.integer = 1}, one.dtype, given.settings), given.settings);
  }
  const int64_t positions = p.keys.tokens.dims[1];
  const IndexedRows::Lookup slots{
      p.argument, p.slots,
      [=](int64_t token) {
        return token / positions * p.slots.dims[1] + cpu::ColumnOfSlot(p, token % positions);
      },
      [=](int64_t token, int64_t number) {
        return cpu::SlotOf(p, token / positions, token % positions, number);
      }};
  const auto add = [&](const std::string& name, const TokenRows& rows) {
    if (rows.tokens.size == 0 || rows.cache.size == 0) return;
    const int tokens = AddTokenRows(kernel, name, GlobalTensor::Role::kInput, rows.tokens);
    const int cache = AddTokenRows(kernel, name + "Cache", GlobalTensor::Role::kInOut, rows.cache);
    const Indexing dtypes(Indexing::Picks::kSlices, {rows.cache, p.slots, rows.tokens}, 0, "");
    AddScatter(kernel, given, name, {kernel, given, tokens, cache, slots}, {dtypes});
  };
  add("key", p.keys);
  if (p.values) add("value", *p.values);
  return kernel;
}

TiledKernel CacheReadKernel(const TiledCall& given) {
  const auto p = Lower<CacheReadProblem>(given.call);
  const int64_t total = given.with_data ? cpu::CheckSequences(p) : p.keys.tokens.dims[1];
  TiledKernel kernel;
  if (total == 0 || p.page_table.size == 0) return kernel;
  std::vector<int64_t> starts = {0};
  for (int64_t entry = 0; given.with_data && entry < p.page_table.dims[0]; ++entry) {
    starts.push_back(starts.back() + cpu::LengthOf(p, entry));
  }
  const auto entry_of = [starts](int64_t token) {
    const auto start = std::ranges::upper_bound(starts, token) - 1;
    return std::pair(start - starts.begin(), token - *start);
  };
  const int64_t places = p.keys.cache.dims[1];
  const IndexedRows::Lookup pages{
      "blockTable", p.page_table,
      [=](int64_t token) {
        const auto [entry, position] = entry_of(token);
        return entry * p.page_table.dims[1] + cpu::OffsetOf(p, entry) / places + position / places;
      },
      [=](int64_t token, int64_t page) { return page * places + entry_of(token).second % places; }};
  const auto add = [&](const std::string& name, const TokenRows& rows) {
    if (rows.tokens.size == 0) return;
    const int tokens =
        AddTokenRows(kernel, name, GlobalTensor::Role::kOutput, Sliced(rows.tokens, 1, 0, total));
    const int cache = AddTokenRows(kernel, name + "Cache", GlobalTensor::Role::kInput, rows.cache);
    AddGather(kernel, name, {kernel, given, tokens, cache, pages});
  };
  add("key", p.keys);
  add("value", p.values);
  return kernel;
}

TiledKernel ListUpdateKernel(const TiledCall& given) {
  const auto p = Lower<ListUpdateProblem>(given.call);
  if (given.with_data) cpu::CheckStarts(p);
  TiledKernel kernel{"Each update is copied to where its target's index says."};
  std::vector<BoundMove> moves;
  for (int64_t i = 0; i < p.updates.dims[0] && p.updates.size > 0; ++i) {
    if (given.with_data && !cpu::IsWanted(p, i)) continue;
    const int64_t start = given.with_data ? cpu::IntegerIn(p.starts, i) : 0;
    const Box box(p.targets[i], p.updates, Sliced(p.updates, 0, i, 1));
    moves.push_back({Move(box.Narrowed(p.axis - 1, p.updates.dims[p.axis], start)),
                     ArgumentOf(given.call, p.targets[i], {}),
                     ArgumentOf(given.call, p.updates, {})});
  }
  if (!moves.empty()) AddMoves(kernel, "copy", std::move(moves), {}, given.settings);
  return kernel;
}

}  // namespace opsnn::sim::movement
