#include "backend/cpu/reductions/job.h"

#include <cmath>
#include <cstring>

#include "backend/cpu/convert.h"
#include "backend/cpu/reductions/rescaled.h"
#include "math/element.h"
#include "math/float_mode.h"

namespace opsnn::cpu {
namespace {

// Prefetching only costs time on what the caches may hold.
constexpr int64_t kLeastTermsToPrefetch = 1 << 18;

// Narrow columns are read this many rows to a line.
constexpr int64_t kRowsPerLine = 32;

std::byte* BytesOf(void* data) { return static_cast<std::byte*>(data); }

}  // namespace

ReductionJob::ReductionJob(const Reduction& problem, size_t position, const Settings& settings,
                           int team)
    : position_(position),
      walk_(problem, position),
      outputs_(walk_.kept.size()),
      terms_(outputs_ > 0 ? walk_.reduced.size() : 0),
      conversions_(&LoopsFor(settings.isa)),
      vector_loops_(&ReductionLoopsFor(settings.isa)),
      isa_(settings.isa),
      dtype_(problem.DTypeAt(position)),
      locates_(problem.indices != nullptr),
      prefetch_(settings.enabled(Switch::kPrefetch) &&
                (cost() >= kLeastTermsToPrefetch || problem.x.size() > 1)) {
  if (problem.prologue != nullptr) {
    prologue_ = std::make_unique<Prologue>(problem, walk_.by_columns, settings);
  }
  ChooseLoop(problem, settings.isa);
  const int64_t run = walk_.kept[0].size;
  const auto threads =
      static_cast<int>(std::clamp<int64_t>(cost() / kLeastTermsPerThread, 1, team));
  plan_ = PlanCpuReduction(
      {run > 0 ? outputs_ / run : 0, run, terms_, walk_.by_columns, short_loop_ == nullptr},
      threads);
  deferred_ = plan_.segments > 1 || problem.x.size() > 1;
  finishing_ = Finishing(problem, lane_, terms_);
}

void ReductionJob::ChooseLoop(const Reduction& problem, Isa isa) {
  const auto find = [&](DType dtype) { return FindLoops(problem, dtype, isa); };
  lane_ = LaneFor(problem, dtype_, isa);

  const DType stored = problem.x[position_].dtype;
  const bool widens_on_load = lane_ == kFloat32 && (stored == kFloat16 || stored == kBfloat16);
  in_place_ = !prologue_ && (stored == lane_ || widens_on_load) && !MayChange(stored, dtype_) &&
              find(stored).rows;
  const int64_t run = walk_.kept[0].size;
  narrow_ = walk_.by_columns && !locates_ && run <= kStripStep;
  for (int k = 0; k < kMaxReducedInputs; ++k) {
    const TensorView* input = problem.input(k, position_);
    in_place_ &= input == nullptr || (input->dtype == stored && Step(k) == 1);
    narrow_ &= input == nullptr || Pitch(k) == run;
  }
  const BlockLoops loops = find(in_place_ ? stored : lane_);
  loop_ = walk_.by_columns ? loops.columns : loops.rows;

  const auto& finish = problem.finish;
  const bool unfinished = finish.factor == 1 && finish.root == 1 && !finish.mean;
  if (walk_.by_columns && in_place_ && unfinished && walk_.reduced.rank() == 1 && terms_ > 0 &&
      terms_ < kGroupedTerms) {
    short_loop_ = loops.short_columns;
  }
}

ReductionJob::Strip ReductionJob::StripAt(int64_t index) const {
  const int64_t run = walk_.kept[0].size, start = index % plan_.strips * plan_.strip;
  const int64_t first = index / plan_.strips * run + start;
  return {first, std::min(plan_.strip, run - start), walk_.kept.OffsetsOf(first)};
}

void ReductionJob::PointAt(const Reduction& problem, const Strip& strip,
                           const Axes<kMaxReducedInputs>::Offsets& offsets, int64_t term,
                           ReductionBlock& block) const {
  for (int k = 0; k < kMaxReducedInputs; ++k) {
    const TensorView* input = problem.input(k, position_);
    if (input == nullptr || k == problem.computed) continue;
    block.data[k] = ElementAt(*input, strip.offsets[k] + offsets[k] + term * Along(k));
    block.pitch[k] = Pitch(k) * SizeOf(input->dtype);
  }
}

Run<std::byte> ReductionJob::Destination(const TensorView& view, const Strip& strip,
                                         int operand) const {
  return {ElementAt(view, strip.offsets[operand]), view.dtype, Across(operand)};
}

double ReductionJob::Rescaled(const Reduction& problem, int64_t output, double total) const {
  const auto start = walk_.kept.OffsetsOf(output);
  const auto gather = [&](int k, int64_t first, int64_t count, Run<std::byte> to) {
    if (k == problem.computed) return prologue_->Fill(problem, {output, 1}, {first, count}, to);
    const TensorView& input = *problem.input(k, position_);
    walk_.reduced.ForEachRun(first, count, [&](const auto& offsets, int64_t done, int64_t length) {
      ConvertVia(*conversions_, {ElementAt(input, start[k] + offsets[k]), input.dtype, Along(k)},
                 dtype_, {to.data + done * SizeOf(to.dtype), to.dtype}, length);
    });
  };
  return ReduceRescaled(problem, position_, terms_, total, isa_, std::cref(gather));
}

void ReductionJob::RunUnit(const Reduction& problem, int64_t unit, std::byte* partials) const {
  const Strip strip = StripAt(unit / plan_.segments);
  if (short_loop_ != nullptr) {
    RunShortColumns(problem, strip);
    if (finishing_.may_overflow && FloatMode::TakeOverflow()) MendShortColumns(problem, strip);
    return;
  }
  const int64_t segment = unit % plan_.segments, first = segment * plan_.segment;
  alignas(kCacheLine) Total totals[kWidestStrip];
  int64_t places[kWidestStrip];
  if (terms_ == 0) {
    const Total one = lane_ == kInt64 ? Total{.whole = 1} : Total{.real = 1};
    const bool multiplies = CombineOf(problem.reducer) == Combine::kProduct;
    std::fill_n(totals, strip.outputs, multiplies ? one : Total{});
  }

  ReductionBlock block{.outputs = strip.outputs,
                       .parameter = problem.parameter,
                       .prefetch = prefetch_ && in_place_,
                       .totals = totals,
                       .places = places};
  const auto fold_run = [&](const auto& offsets, int64_t done, int64_t length) {
    for (int64_t at = 0; at < length; at += kLongestBlock) {
      PointAt(problem, strip, offsets, at, block);
      block.terms = std::min(kLongestBlock, length - at);
      block.first = first + done + at;
      block.fresh = done + at == 0;
      if (!in_place_) {
        FoldThroughTiles(problem, strip, block);
      } else if (narrow_ && block.terms >= kRowsPerLine * kGroupedTerms) {
        FoldNarrowColumns(CombineOf(problem.reducer), block);
      } else {
        loop_(block);
      }
    }
  };
  walk_.reduced.ForEachRun(first, std::min(plan_.segment, terms_ - first), fold_run);

  if (!deferred_) {
    Finalize(problem, strip, totals);
    return Write(problem, strip, totals, places);
  }
  std::byte* const saved = partials + (segment * outputs_ + strip.first) * 8;
  std::memcpy(saved, totals, strip.outputs * 8);
  if (locates_) std::memcpy(saved + partial_count() * 8, places, strip.outputs * 8);
}

void ReductionJob::RunShortColumns(const Reduction& problem, const Strip& strip) const {
  const Run<std::byte> out = Destination(problem.out[position_], strip, ReductionWalk::kOut);
  ReductionBlock block{.terms = terms_, .parameter = problem.parameter};
  PointAt(problem, strip, {}, 0, block);
  if (out.dtype == kFloat32 && out.stride == 1) {
    block.outputs = strip.outputs;
    return short_loop_(block, out.data);
  }
  constexpr int64_t kShortTile = 512;
  alignas(kCacheLine) float results[kShortTile];
  const int64_t size = SizeOf(problem.x[position_].dtype);
  for (int64_t done = 0; done < strip.outputs; done += kShortTile) {
    block.outputs = std::min(kShortTile, strip.outputs - done);
    short_loop_(block, BytesOf(results));
    Convert(*conversions_, {BytesOf(results), kFloat32},
            {out.data + done * out.stride * SizeOf(out.dtype), out.dtype, out.stride},
            block.outputs);
    for (const std::byte*& data : block.data) data += data != nullptr ? block.outputs * size : 0;
  }
}

void ReductionJob::MendShortColumns(const Reduction& problem, const Strip& strip) const {
  const Run<std::byte> out = Destination(problem.out[position_], strip, ReductionWalk::kOut);
  for (int64_t i = 0; i < strip.outputs; ++i) {
    std::byte* const element = out.data + i * out.stride * SizeOf(out.dtype);
    const double total = LoadElement(out.dtype, element);
    if (std::isfinite(total)) continue;
    StoreElement(out.dtype, element, Rescaled(problem, strip.first + i, total));
  }
}

// Sums lines of several rows each, then the rows of that sum, then any rows that are left.
void ReductionJob::FoldNarrowColumns(Combine combine, ReductionBlock block) const {
  alignas(kCacheLine) Total totals[(kRowsPerLine + 1) * kStripStep];
  ReductionBlock lines = block;
  lines.outputs *= kRowsPerLine;
  lines.terms /= kRowsPerLine;
  lines.fresh = true;
  lines.totals = totals;
  for (int64_t& pitch : lines.pitch) pitch *= kRowsPerLine;
  loop_(lines);
  std::copy_n(block.totals, block.fresh ? 0 : block.outputs, totals + lines.outputs);
  for (int64_t row = 1; row < kRowsPerLine + (block.fresh ? 0 : 1); ++row) {
    JoinTotals(combine, lane_, totals, nullptr, row * block.outputs, block.outputs);
  }
  std::copy_n(totals, block.outputs, block.totals);

  block.terms %= kRowsPerLine;
  if (block.terms == 0) return;
  block.fresh = false;
  for (int k = 0; k < kMaxReducedInputs; ++k) block.data[k] += lines.terms * lines.pitch[k];
  loop_(block);
}

// How many terms a tile holds affects rounding, and so must not depend on the strip.
void ReductionJob::FoldThroughTiles(const Reduction& problem, const Strip& strip,
                                    const ReductionBlock& block) const {
  alignas(kCacheLine) std::byte tiles[kMaxReducedInputs * kReductionTileBytes];
  // Starting a program takes a while, so one that is alone gets the room of every input.
  const bool alone =
      prologue_ && !prologue_->rounds() && lane_ == kFloat32 && problem.others[0] == nullptr;
  const int64_t size = SizeOf(lane_);
  const int64_t room = kReductionTileBytes / size * (alone ? kMaxReducedInputs : 1);
  int64_t tile_terms = std::min(block.terms, room);
  if (walk_.by_columns) {
    const int64_t rows = std::max(kGroupedTerms, room / RoundUp(walk_.kept[0].size, kStripStep));
    tile_terms = std::min(block.terms, rows - rows % kGroupedTerms);
  }
  int64_t tile_outputs = room / tile_terms;
  if (walk_.by_columns) tile_outputs -= tile_outputs % kStripStep;
  const bool narrow = alone && narrow_;
  if (narrow) tile_terms = std::bit_floor<uint64_t>(room / block.outputs);

  ReductionBlock tile = block;
  const auto tile_of = [&](int k) { return tiles + k * kReductionTileBytes; };
  const auto fill = [&](int k, DType dtype, const std::byte* from) {
    const int64_t lines = walk_.by_columns ? tile.terms : tile.outputs;
    const int64_t length = walk_.by_columns ? tile.outputs : tile.terms;
    if (dtype == lane_ && Step(k) == 1 && !MayChange(dtype, dtype_)) {
      tile.data[k] = from;
      return;
    }
    tile.data[k] = tile_of(k);
    tile.pitch[k] = Pitch(k) == 0 ? 0 : length * size;
    const int64_t together = Pitch(k) == Step(k) * length ? lines : 1;
    for (int64_t line = 0; line < (Pitch(k) == 0 ? 1 : lines); line += together) {
      ConvertVia(*conversions_, {from + line * block.pitch[k], dtype, Step(k)}, dtype_,
                 {tile_of(k) + line * length * size, lane_}, together * length);
    }
  };
  const auto fold = [&](int64_t output, int64_t term) {
    tile.outputs = std::min(tile_outputs, block.outputs - output);
    tile.terms = std::min(tile_terms, block.terms - term);
    tile.totals = block.totals + output;
    tile.places = block.places + output;
    tile.first = block.first + term;
    tile.fresh = block.fresh && term == 0;
    for (int k = 0; k < kMaxReducedInputs; ++k) {
      if (block.data[k] == nullptr) continue;
      const DType dtype = problem.input(k, position_)->dtype;
      fill(k, dtype, block.data[k] + (output * Across(k) + term * Along(k)) * SizeOf(dtype));
    }
    if (prologue_) {
      const int k = problem.computed;
      prologue_->Fill(problem, {strip.first + output, tile.outputs}, {tile.first, tile.terms},
                      {tile_of(k), lane_});
      tile.data[k] = tile_of(k);
      tile.pitch[k] = (walk_.by_columns ? tile.outputs : tile.terms) * size;
    }
    if (narrow && tile.terms >= kRowsPerLine * kGroupedTerms) {
      return FoldNarrowColumns(CombineOf(problem.reducer), tile);
    }
    loop_(tile);
  };
  // In the order of memory.
  const int64_t down = CeilDiv(block.terms, tile_terms);
  const int64_t across = CeilDiv(block.outputs, tile_outputs);
  for (int64_t i = 0; i < down * across; ++i) {
    fold((walk_.by_columns ? i % across : i / down) * tile_outputs,
         (walk_.by_columns ? i / across : i % down) * tile_terms);
  }
}

void ReductionJob::Merge(const Reduction& problem, std::byte* partials) const {
  if (!deferred_) return;
  auto* const totals = reinterpret_cast<Total*>(partials);
  auto* const places = locates_ ? reinterpret_cast<int64_t*>(totals + partial_count()) : nullptr;
  const Combine combine = CombineOf(problem.reducer);
  for (int64_t later = outputs_; later < partial_count(); later += outputs_) {
    JoinTotals(combine, lane_, totals, places, later, outputs_);
  }
  Finalize(problem, {.first = 0, .outputs = outputs_}, totals);
}

void ReductionJob::WriteMerged(const Reduction& problem, std::byte* partials) const {
  if (!deferred_) return;
  auto* const totals = reinterpret_cast<Total*>(partials);
  auto* const places = reinterpret_cast<int64_t*>(totals + partial_count());
  for (int64_t index = 0; index < plan_.units / plan_.segments; ++index) {
    const Strip strip = StripAt(index);
    Write(problem, strip, totals + strip.first, locates_ ? places + strip.first : nullptr);
  }
}

bool ReductionJob::ScalesOnWrite(const Reduction& problem) const {
  return lane_ == kFloat32 && problem.out[position_].dtype != kFloat64 && problem.finish.root == 1;
}

void ReductionJob::Finalize(const Reduction& problem, const Strip& strip, Total* totals) const {
  if (problem.out.empty()) return;
  const auto& finish = problem.finish;
  if (lane_ == kInt64) {
    for (int64_t i = 0; finish.factor < 0 && i < strip.outputs; ++i) {
      totals[i].whole = ~totals[i].whole;
    }
    return;
  }
  const Finishing finishing = finishing_;  // No store can change a copy.
  const auto again = [&](int64_t i) { return Rescaled(problem, strip.first + i, totals[i].real); };

  if (finish.root == 2) {
    const double least = finishing.least_total;
    for (int64_t i = 0; i < strip.outputs; ++i) {
      const double total = totals[i].real;
      totals[i].real = total >= least && total <= DBL_MAX ? std::sqrt(total) : again(i);
    }
    return;
  }
  if (!ScalesOnWrite(problem)) {
    for (int64_t i = 0; i < strip.outputs; ++i) {
      const double total = totals[i].real;
      totals[i].real = finishing.IsLost(total) ? again(i) : finishing.Finished(total);
    }
    return;
  }
  // Many sums of this thread's own are vouched for at once.
  const bool many = !deferred_ && finishing.least_total == 0 && strip.outputs > kStripStep;
  if (!finishing.may_overflow || (many && !FloatMode::TakeOverflow())) return;
  for (int64_t i = 0; i < strip.outputs; ++i) {
    if (finishing.IsLost(totals[i].real))
      totals[i].real = again(i) * finishing.divisor / finish.factor;
  }
}

void ReductionJob::Write(const Reduction& problem, const Strip& strip, Total* totals,
                         const int64_t* places) const {
  const int64_t count = strip.outputs;
  if (locates_) {
    Convert(*conversions_, {reinterpret_cast<const std::byte*>(places), kInt64},
            Destination(*problem.indices, strip, ReductionWalk::kIndices), count);
  }
  if (problem.out.empty()) return;
  const Run<std::byte> out = Destination(problem.out[position_], strip, ReductionWalk::kOut);
  if (lane_ == kInt64)
    return ConvertVia(*conversions_, {BytesOf(totals), kInt64}, dtype_, out, count);

  if (lane_ != kFloat32 || out.dtype == kFloat64) {
    return Convert(*conversions_, {BytesOf(totals), kFloat64}, out, count);
  }
  const double factor = ScalesOnWrite(problem) ? problem.finish.factor / finishing_.divisor : 1;
  if (out.dtype == kFloat32 && out.stride == 1) {
    return vector_loops_->scale(totals, factor, out.data, count);
  }
  alignas(kCacheLine) float results[kWidestStrip];
  vector_loops_->scale(totals, factor, BytesOf(results), count);
  Convert(*conversions_, {BytesOf(results), kFloat32}, out, count);
}

}  // namespace opsnn::cpu
