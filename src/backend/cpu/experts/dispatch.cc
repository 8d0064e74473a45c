// Sends tokens to their experts. One thread sorts the pairs, and then all copy rows.
#include <cmath>
#include <numeric>

#include "backend/cpu/experts/kernels.h"
#include "backend/cpu/experts/rows.h"
#include "backend/cpu/mover.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "engine/routing.h"

namespace opsnn::cpu {
namespace {

// Where each row comes from, in scratch memory.
class Seating {
 public:
  struct Seat {
    int32_t token = -1;  // Of a row that stays empty.
    int32_t expert = 0;
  };

  Seating(const DispatchProblem& p, Room& room)
      : p_(p),
        tokens_(p.x != nullptr ? RowCountOf(*p.x) : p.choices.size()),
        pairs_(tokens_ * p.per_token),
        rows_(p.rows != nullptr ? RowCountOf(*p.rows) : 0),
        keys_(room.Take<int64_t>(pairs_)),
        order_(room.Take<int32_t>(pairs_)),
        spare_(room.Take<int32_t>(pairs_)),
        seats_(room.Take<Seat>(rows_)) {}

  const Seat& operator[](int64_t row) const { return seats_[row]; }

  // Refuses bad choices, and otherwise writes all the tables but the rows' factors.
  void Arrange() {
    std::uninitialized_fill_n(seats_, rows_, Seat());
    if (p_.form == DispatchProblem::Form::kMap && is_padded()) return FillFromMap();
    ReadKeys();
    for (int64_t pair = 0; pair < p_.numbers.size(); ++pair) {
      p_.numbers.IntegerIn(pair, 0, pairs_ - 1);
    }
    Sort();
    SeatPairs();
    Count(p_.tally, p_.tally_form);
    Count(p_.counts, DispatchProblem::Tally::kCounts);
  }

 private:
  bool is_padded() const { return p_.capacity != DispatchProblem::kUnbounded; }
  bool is_bounded() const { return p_.experts != DispatchProblem::kUnbounded; }

  // Those that chose an expert come first, and the others fill up its rows.
  void FillFromMap() {
    for (int64_t expert = 0, row = 0; row < rows_; ++expert) {
      const Matrix flags = p_.choices.matrix().From(0, expert);
      const int64_t end = row + p_.capacity;
      for (const bool chosen : {true, false}) {
        for (int64_t token = 0; token < tokens_ && row < end; ++token) {
          if ((flags.data[token * flags.row_stride] != std::byte{0}) != chosen) continue;
          p_.token_of_row.Set(row, token);
          seats_[row++] = {static_cast<int32_t>(token), static_cast<int32_t>(expert)};
        }
      }
    }
  }

  // The key of a pair is its expert. Those that get no row sort after those that do.
  void ReadKeys() {
    if (p_.form == DispatchProblem::Form::kMap) {
      for (int64_t token = 0; token < tokens_; ++token) {
        ReadChoices(p_.choices, token, p_.per_token, spare_ + token * p_.per_token);
      }
      std::copy_n(spare_, pairs_, keys_);
    } else if (p_.form == DispatchProblem::Form::kRuns) {
      ReadRuns();
    } else if (is_bounded()) {
      for (int64_t pair = 0; pair < pairs_; ++pair) {
        const int64_t expert = p_.choices.IntegerIn(pair, -1, p_.experts);
        keys_[pair] = expert >= p_.first_expert ? expert : p_.experts + 1;
      }
    } else {
      for (int64_t pair = 0; pair < pairs_; ++pair) keys_[pair] = p_.choices.Integer(pair);
    }
  }

  void ReadRuns() {
    int64_t done = 0;
    for (int64_t run = 0; run < p_.choices.size(); ++run) {
      const int64_t length = p_.choices.IntegerIn(run, 0, pairs_);
      if (length > pairs_ - done) {
        Refuse(p_.choices.name(), ": expected a sum of at most ", pairs_, ", given ", done + length,
               " up to element ", run);
      }
      std::fill_n(keys_ + done, length, run % p_.experts);
      done += length;
    }
    std::fill(keys_ + done, keys_ + pairs_, p_.experts);
  }

  // A byte of the keys at a time, of which 256 experts need one.
  void Sort() {
    if (pairs_ == 0) return;
    std::iota(order_, order_ + pairs_, 0);
    const auto [lowest, highest] = std::minmax_element(keys_, keys_ + pairs_);
    const auto least = static_cast<uint64_t>(*lowest);
    const uint64_t reach = static_cast<uint64_t>(*highest) - least;
    for (int shift = 0; shift < 64 && reach >> shift != 0; shift += 8) {
      const auto digit = [&](int32_t pair) {
        return (static_cast<uint64_t>(keys_[pair]) - least) >> shift & 0xff;
      };
      int32_t starts[257] = {};
      for (int32_t pair = 0; pair < pairs_; ++pair) ++starts[digit(pair) + 1];
      std::partial_sum(starts, starts + 256, starts);
      for (const int32_t pair : std::span(order_, pairs_)) spare_[starts[digit(pair)]++] = pair;
      std::swap(order_, spare_);
    }
  }

  void SeatPairs() {
    for (int64_t pair = 0; pair < p_.numbers.size(); ++pair) p_.row_of_pair.Set(pair, -1);
    for (int64_t i = 0, run_start = 0; i < pairs_; ++i) {
      const int64_t expert = keys_[order_[i]];
      if (expert != keys_[order_[run_start]]) run_start = i;
      const bool dropped = (is_bounded() && expert >= p_.end_expert) ||
                           (is_padded() && i - run_start >= p_.capacity);
      const int64_t row = dropped ? -1 : is_padded() ? expert * p_.capacity + i - run_start : i;
      const int64_t pair = p_.numbers ? p_.numbers.Integer(order_[i]) : order_[i];
      p_.row_of_pair.Set(pair, row);
      p_.sorted_pairs.Set(i, pair);
      p_.sorted_experts.Set(i, expert);
      if (dropped || row >= rows_) continue;
      seats_[row] = {static_cast<int32_t>(p_.numbers ? pair % tokens_ : pair / p_.per_token),
                     static_cast<int32_t>(expert)};
    }
  }

  void Count(const SmallTable& table, DispatchProblem::Tally form) const {
    if (!table) return;
    int64_t written = 0;
    for (int64_t expert = p_.first_expert, end = 0; expert < p_.end_expert; ++expert) {
      const int64_t first = end;
      while (end < pairs_ && keys_[order_[end]] == expert) ++end;
      if (form == DispatchProblem::Tally::kPairs) {
        if (end == first) continue;
        table.Set(written++, expert);
      }
      table.Set(written++, form == DispatchProblem::Tally::kEnds ? end : end - first);
    }
    while (written < table.size()) table.Set(written++, 0);
  }

  const DispatchProblem& p_;
  const int64_t tokens_, pairs_, rows_;
  int64_t* keys_;
  int32_t *order_, *spare_;
  Seat* seats_;
};

class DispatchTask final : public CpuTask {
 public:
  DispatchTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings), loops_(ExpertLoopsFor(settings.isa)), access_(settings.isa) {
    constexpr int64_t kLeastElements = 1 << 15;
    const auto p = Lower<DispatchProblem>(call);
    Room room;
    const Seating sized(p, room);
    scratch_bytes_ = room.bytes();
    if (p.rows == nullptr) return;
    width_ = WidthOf(*p.rows);
    split_ = SplitEvenly(RowCountOf(*p.rows), CeilDiv(kLeastElements, width_ + 64), team_);
  }

 private:
  // A stretch of a token, as it is before it is divided by its step and rounded.
  void Scaled(const DispatchProblem& p, const Seating::Seat& seat, int64_t first, int64_t count,
              float* x) const {
    access_.Load(RowOf(*p.x, seat.token).From(0, first), x, count);
    if (p.coding == DispatchProblem::Coding::kStatic) {
      const float scale = p.scale.Number(0, 0), offset = p.offset ? p.offset.Number(0, 0) : 0;
      for (int64_t i = 0; i < count; ++i) x[i] = x[i] * scale + offset;
    } else if (p.scale) {
      alignas(kCacheLine) float scales[kRowStretch];
      access_.Load(p.scale.matrix().From(seat.expert - p.first_expert, first), scales, count);
      for (int64_t i = 0; i < count; ++i) x[i] *= scales[i];
    }
  }

  // Returns the step.
  float Quantize(const DispatchProblem& p, const Seating::Seat& seat, const Matrix& codes) const {
    alignas(kCacheLine) float x[kRowStretch];
    const bool dynamic = p.coding == DispatchProblem::Coding::kDynamic;
    float largest = 0;
    for (int64_t j = 0; dynamic && j < width_ && !std::isnan(largest); j += kRowStretch) {
      const int64_t count = std::min(kRowStretch, width_ - j);
      Scaled(p, seat, j, count, x);
      largest = std::max(loops_.largest_magnitude(x, count), largest);
    }
    const float step = dynamic ? largest / 127 : 1;
    for (int64_t j = 0; j < width_; j += kRowStretch) {
      const int64_t count = std::min(kRowStretch, width_ - j);
      if (!dynamic || width_ > kRowStretch) Scaled(p, seat, j, count, x);
      loops_.round_to_codes(x, step, count);
      access_.Store(x, codes.From(0, j), count);
    }
    return dynamic ? step : 0;
  }

  // Returns the row's factor.
  float Send(const DispatchProblem& p, const Seating::Seat& seat, const Matrix& row,
             const Mover& mover) const {
    if (seat.token < 0) {
      if (width_ > 0) access_.Clear(row, width_);
      return 0;
    }
    if (p.coding != DispatchProblem::Coding::kNone) return Quantize(p, seat, row);
    if (const Matrix token = RowOf(*p.x, seat.token); width_ > 0) {
      mover.Copy({token.data, token.dtype, token.column_stride},
                 {row.data, row.dtype, row.column_stride}, 1, width_);
    }
    return p.factors ? p.factors.Number(seat.token, seat.expert) : 0;
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<DispatchProblem>(call);
    Room room(scratch);
    Seating seating(p, room);
    seating.Arrange();
    if (split_.units == 0) return;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      const Mover mover(settings_, p.rows->size * SizeOf(p.rows->dtype));
      for (int64_t row = first; row < end; ++row) {
        p.row_factors.SetNumber(row, Send(p, seating[row], RowOf(*p.rows, row), mover));
      }
    });
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  const ExpertLoops& loops_;
  const RowAccess access_;
  int64_t width_ = 0;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanDispatch(const Call& call, const Settings& settings, Device& device) {
  return Plan<DispatchTask>(call, settings, device);
}

}  // namespace opsnn::cpu
