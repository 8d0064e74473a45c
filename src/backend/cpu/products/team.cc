#include "backend/cpu/products/team.h"

#include <optional>

#include "backend/cpu/convolution/unit_queue.h"

namespace opsnn::cpu {
namespace {

bool HasUnitsToSpare(const EvenSplit& split) {
  return split.parts > 1 && split.units > split.parts;
}

}  // namespace

void ProductTeam::Add(const TeamProduct& product, bool follows) {
  const TeamProduct::Layout& layout = product.layout();
  scratch_bytes_ = std::max(scratch_bytes_, layout.scratch_bytes);
  slab_bytes_ = std::max(slab_bytes_, layout.slab_bytes);
  products_[product_count_++] = &product;
  if (follows) {
    ++chains_[chain_count_ - 1].end;
    return;
  }
  const EvenSplit split = layout.units.split();
  if (split.units == 0) return;
  // A product that takes all the threads keeps its order, and so its rows stay in their caches.
  const int first_part = split.parts < threads_ ? next_part_ : 0;
  chains_[chain_count_++] = {product_count_ - 1, product_count_, &layout.units, split, first_part};
  parts_ = std::min(parts_ + split.parts, threads_);
  next_part_ = (next_part_ + split.parts) % threads_;
  if (HasUnitsToSpare(split)) queue_bytes_ += UnitQueue::BytesFor(split);
}

int64_t ProductTeam::scratch_bytes() const {
  return queue_bytes_ + parts_ * (scratch_bytes_ + slab_bytes_);
}

// Unless another thread gets there first.
GemmRuns ProductTeam::FirstReadFrom(std::span<const Call> calls, size_t chain, int64_t unit,
                                    int part) const {
  for (size_t c = chain; c < chain_count_; ++c) {
    const Chain& each = chains_[c];
    const int own = PartIn(each, part);
    if (own >= each.split.parts) continue;
    const int64_t first = each.split.FirstOf(own), next = c == chain ? unit : first;
    if (next < first || next >= each.split.FirstOf(own + 1)) continue;
    return products_[each.first]->FirstRead(calls[each.first], each.units->Joined(next, 1));
  }
  return {};
}

void ProductTeam::RunUnit(std::span<const Call> calls, size_t chain, Interval units, int part,
                          ProductRoom& room) const {
  const Chain& each = chains_[chain];
  const GemmUnits::Unit place = each.units->Joined(units.first, units.count);
  if (place.part.rows == 0 || place.part.columns == 0) return;
  for (size_t k = each.first; k < each.end; ++k) {
    const GemmRuns then = k + 1 < each.end
                              ? products_[k + 1]->FirstRead(calls[k + 1], place)
                              : FirstReadFrom(calls, chain, units.first + units.count, part);
    products_[k]->RunUnit(calls[k], place, then, room);
    room.is_new = false;
  }
}

void ProductTeam::Run(std::span<const Call> calls, std::byte* scratch,
                      const Settings& settings) const {
  if (parts_ == 0) return;
  std::optional<UnitQueue> queues[kMostProducts];
  for (size_t c = 0; c < chain_count_; ++c) {
    if (!HasUnitsToSpare(chains_[c].split)) continue;
    queues[c].emplace(chains_[c].split, scratch);
    scratch += UnitQueue::BytesFor(chains_[c].split);
  }
  ForEachPart(parts_, threads_, [&](int part) {
    const FloatMode mode(Subnormals::kKeep);
    const TraceScope scope(settings.trace, calls.front().op->name, "kernel");
    std::byte* const own_memory = scratch + part * (scratch_bytes_ + slab_bytes_);
    ProductRoom room{own_memory, Slab(own_memory + scratch_bytes_)};
    for (size_t c = 0; c < chain_count_; ++c) {
      const EvenSplit& split = chains_[c].split;
      const int own = PartIn(chains_[c], part);
      if (own >= split.parts) continue;
      if (!queues[c]) {
        for (int64_t unit = split.FirstOf(own); unit < split.FirstOf(own + 1); ++unit) {
          RunUnit(calls, c, {unit, 1}, part, room);
        }
        continue;
      }
      const GemmUnits& units = *chains_[c].units;
      const bool last = c + 1 == chain_count_;
      queues[c]->Drain(
          own, [&](int64_t unit) { return last ? units.Tapering(unit) : units.RestOfPiece(unit); },
          [&](Interval taken) { RunUnit(calls, c, taken, part, room); });
    }
  });
}

}  // namespace opsnn::cpu
