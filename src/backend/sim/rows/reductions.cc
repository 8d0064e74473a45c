// Reductions as jobs over rows, by the loops of the CPU's reduction engine. A row is the terms of
// one output.
#include <cstring>

#include "backend/cpu/reductions/prologue.h"
#include "backend/cpu/reductions/rescaled.h"
#include "backend/cpu/reductions/term_spread.h"
#include "backend/cpu/reductions/totals.h"
#include "backend/sim/rows/kernels.h"
#include "backend/sim/rows/work.h"
#include "engine/lowering.h"
#include "ops/reductions/reducers.h"
#include "tiling/cpu_reduction.h"

namespace opsnn::sim {
namespace {

cpu::Run<const std::byte> FieldOf(const RowTile& tile, int field, DType dtype) {
  return {reinterpret_cast<const std::byte*>(tile.Field(field)), dtype};
}

// Folds the inputs that `block` names, which are dense, into the totals in one field and the places
// in the next.
void FoldRowTile(const cpu::BlockLoops& loops, cpu::ReductionBlock block, DType lane,
                 const RowTile& tile, int field) {
  alignas(cpu::kCacheLine) cpu::Total totals[kWidestStrip];
  int64_t places[kWidestStrip];
  block.totals = totals;
  block.places = places;
  block.terms = tile.length;
  block.first = tile.first;
  for (int64_t& pitch : block.pitch) pitch = (tile.across ? tile.rows : tile.length) * SizeOf(lane);
  for (int64_t done = 0; done < tile.rows; done += kWidestStrip) {
    block.outputs = std::min(kWidestStrip, tile.rows - done);
    std::memcpy(totals, tile.Field(field) + done, 8 * block.outputs);
    std::memcpy(places, tile.Field(field + 1) + done, 8 * block.outputs);
    (tile.across ? loops.columns : loops.rows)(block);
    std::memcpy(tile.Field(field) + done, totals, 8 * block.outputs);
    std::memcpy(tile.Field(field + 1) + done, places, 8 * block.outputs);
    for (const std::byte*& data : block.data) {
      if (data != nullptr) data += tile.PlaceOf(block.outputs, 0) * SizeOf(lane);
    }
  }
}

class ReductionMethod final : public RowMethod {
 public:
  enum { kTotal, kPlace, kFields };

  ReductionMethod(const Reduction& problem, size_t position, RowWork& work)
      : problem_(problem),
        position_(position),
        isa_(work.settings.isa),
        conversions_(cpu::LoopsFor(isa_)),
        dtype_(problem.DTypeAt(position)),
        lane_(cpu::LaneFor(problem, dtype_, isa_)),
        terms_(work.job().length) {
    for (int k = 0; k < kMaxReducedInputs; ++k) {
      if (k != problem.computed)
        inputs_[k] = work.Add(RowOperand::kElements, problem.input(k, position));
    }
    for (const TensorView& view : problem.operands)
      operands_.push_back(work.Add(RowOperand::kElements, &view));
    if (!problem.out.empty())
      out_ = work.Add(RowOperand::kRows, &problem.out[position], RowWork::kWritten);
    indices_ = work.Add(RowOperand::kRows, problem.indices, RowWork::kWritten);
  }

  void Gather(const RowTile& tile, int64_t before) override {
    cpu::ReductionBlock block{.parameter = problem_.parameter, .fresh = before == 0};
    for (int k = 0; k < kMaxReducedInputs; ++k) {
      if (problem_.input(k, position_) == nullptr) continue;
      std::byte* const room = RoomFor(widened_[k], tile.size());
      Widen(k, tile, {room, lane_});
      block.data[k] = room;
    }
    FoldRowTile(cpu::FindLoops(problem_, lane_, isa_), block, lane_, tile, kTotal);
  }

  void Merge(const RowTile& tile, int64_t /*before*/, int64_t /*added*/) override {
    cpu::JoinTotals(cpu::CombineOf(problem_.reducer), lane_, TotalsOf(tile),
                    reinterpret_cast<int64_t*>(tile.Field(kPlace)), tile.spare - tile.fields,
                    tile.rows);
  }

  void Settle(const RowTile& tile, const Reread& reread) override {
    cpu::Total* const totals = TotalsOf(tile);
    if (tile.length == 0) {
      const int none = cpu::CombineOf(problem_.reducer) == Combine::kProduct ? 1 : 0;
      std::fill_n(totals, tile.rows,
                  lane_ == kInt64 ? cpu::Total{.whole = none} : cpu::Total{.real = 1.0 * none});
    }
    if (out_ < 0) return;
    if (lane_ == kInt64) {
      for (int64_t r = 0; problem_.finish.factor < 0 && r < tile.rows; ++r)
        totals[r].whole = ~totals[r].whole;
      return;
    }
    const cpu::Finishing finishing(problem_, lane_, terms_);
    for (int64_t r = 0; r < tile.rows; ++r) {
      const double total = totals[r].real;
      totals[r].real =
          finishing.IsLost(total) ? Rescaled(tile, r, total, reread) : finishing.Finished(total);
    }
  }

  void WriteRows(const RowTile& tile) override {
    if (indices_ >= 0)
      cpu::Convert(conversions_, FieldOf(tile, kPlace, kInt64), tile.To(indices_), tile.rows);
    if (out_ < 0) return;
    const bool is_whole = lane_ == kInt64;
    cpu::ConvertVia(conversions_, FieldOf(tile, kTotal, is_whole ? kInt64 : kFloat64),
                    is_whole ? dtype_ : kFloat64, tile.To(out_), tile.rows);
  }

 private:
  static cpu::Total* TotalsOf(const RowTile& tile) {
    return reinterpret_cast<cpu::Total*>(tile.Field(kTotal));
  }

  void Widen(int k, const RowTile& tile, cpu::Run<std::byte> to) {
    if (k != problem_.computed)
      return cpu::ConvertVia(conversions_, tile.From(inputs_[k]), dtype_, to, tile.size());
    std::vector<cpu::ProgramLane> lanes;
    std::vector<cpu::ProgramRows> starts;
    for (const int operand : operands_) {
      lanes.push_back({tile.operands[operand].dtype, 1});
      starts.push_back({tile.operands[operand].data, 0});
    }
    lanes.push_back({kFloat32, 1});
    starts.push_back({RoomFor(computed_, tile.size()), 0});
    if (prologue_ == nullptr)
      prologue_ = std::make_unique<cpu::ProgramRunner>(*problem_.prologue, lanes, isa_);
    prologue_->Run(starts, 1, tile.size());
    cpu::ConvertVia(conversions_, {starts.back().data, kFloat32}, cpu::RoundingOfPrologue(problem_),
                    to, tile.size());
  }

  double Rescaled(const RowTile& range, int64_t row, double total, const Reread& reread) {
    const auto source = [&](int k, int64_t first, int64_t count, cpu::Run<std::byte> to) {
      reread({row, 1, range.first + first, count}, [&](const RowTile& tile) {
        Widen(k, tile, {to.data + (tile.first - range.first - first) * SizeOf(to.dtype), to.dtype});
      });
    };
    const double value =
        cpu::ReduceRescaled(problem_, position_, range.length, total, isa_, source);
    // A core that adds its part to a mean gives that part's share of it.
    return problem_.finish.mean
               ? value * (static_cast<double>(range.length) / static_cast<double>(terms_))
               : value;
  }

  Reduction problem_;
  size_t position_;
  Isa isa_;
  const cpu::Loops& conversions_;
  DType dtype_, lane_;
  int64_t terms_;
  int inputs_[kMaxReducedInputs] = {};
  std::vector<int> operands_;  // Of the prologue.
  int out_ = -1, indices_ = -1;
  std::unique_ptr<cpu::ProgramRunner> prologue_;
  std::vector<double> widened_[kMaxReducedInputs];
  std::vector<float> computed_;
};

// Plain sums in float64, with which other jobs are concluded.
class SumsMethod final : public RowMethod {
 public:
  SumsMethod(RowWork& work, const std::vector<RowWork::Sum>& sums, bool divides, double divisor)
      : conversions_(cpu::LoopsFor(work.settings.isa)), divides_(divides), divisor_(divisor) {
    for (const auto& [terms, out] : sums) {
      sums_.push_back({work.Add(RowOperand::kElements, terms),
                       work.Add(RowOperand::kRows, out, RowWork::kWritten)});
    }
  }

  void Gather(const RowTile& tile, int64_t before) override {
    std::byte* const room = RoomFor(widened_, tile.size());
    for (int k = 0; k < std::ssize(sums_); ++k) {
      cpu::Convert(conversions_, tile.From(sums_[k].terms), {room, kFloat64}, tile.size());
      FoldRowTile(cpu::WideLoops(ops::kReducer<ops::SumOfElements>, kFloat64, false),
                  {.data = {room}, .fresh = before == 0}, kFloat64, tile, 2 * k);
    }
  }

  void Merge(const RowTile& tile, int64_t /*before*/, int64_t /*added*/) override {
    for (int k = 0; k < std::ssize(sums_); ++k) {
      for (int64_t r = 0; r < tile.rows; ++r)
        tile.Field(2 * k)[r] += tile.spare[2 * k * tile.pitch + r];
    }
  }

  void WriteRows(const RowTile& tile) override {
    const int last = static_cast<int>(sums_.size()) - 1;
    for (int64_t r = 0; r < tile.rows; ++r) {
      const auto sum = [&](int k) { return tile.length > 0 ? tile.Field(2 * k)[r] : 0; };
      for (int k = 0; k <= last; ++k) {
        if (sums_[k].out >= 0)
          tile.Set(sums_[k].out, r, sum(k) / (divides_ && k < last ? sum(last) : divisor_));
      }
    }
  }

 private:
  const cpu::Loops& conversions_;
  bool divides_;
  double divisor_;
  std::vector<RowWork::Sum> sums_;  // As operands.
  std::vector<double> widened_;
};

// The operands are x, the least and the largest. The one row's two fields are its Extremes.
class RangeMethod final : public RowMethod {
 public:
  RangeMethod(DType dtype, Isa isa) : isa_(isa), lane_(IsFloat(dtype) ? kFloat64 : kInt64) {}

  void Gather(const RowTile& tile, int64_t before) override {
    std::byte* const room = RoomFor(widened_, tile.length);
    cpu::Convert(cpu::LoopsFor(isa_), tile.From(0), {room, lane_}, tile.length);
    for (int field = 0; before == 0 && field < 2; ++field) std::memcpy(tile.Field(field), room, 8);
    Extend(tile, room, tile.length);
  }

  void Merge(const RowTile& tile, int64_t /*before*/, int64_t /*added*/) override {
    Extend(tile, reinterpret_cast<const std::byte*>(tile.spare), 2);
  }

  void WriteRows(const RowTile& tile) override {
    for (int field = 0; field < 2; ++field) {
      if (lane_ == kFloat64)
        *tile.Field(field) += 0.0;  // Which zero it is would depend on the plan.
      cpu::Convert(cpu::LoopsFor(isa_), FieldOf(tile, field, lane_), tile.To(1 + field), 1);
    }
  }

 private:
  void Extend(const RowTile& tile, const std::byte* x, int64_t count) const {
    cpu::ReductionLoopsFor(isa_).extend(lane_, x, count,
                                        *reinterpret_cast<cpu::Extremes*>(tile.fields));
  }

  Isa isa_;
  DType lane_;
  std::vector<double> widened_;
};

// The operands are x, the spread and any mean.
class VarianceMethod final : public RowMethod {
 public:
  enum { kSum, kDeviation, kFields };

  VarianceMethod(const Variance& problem, Isa isa) : problem_(problem), isa_(isa) {}

  void Gather(const RowTile& tile, int64_t before) override {
    std::byte* const x = RoomFor(widened_, tile.size());
    cpu::Convert(cpu::LoopsFor(isa_), tile.From(0), {x, kFloat32}, tile.size());
    const cpu::ReductionLoops& loops = cpu::ReductionLoopsFor(isa_);
    const int64_t padded = RoundUp(tile.rows, kStripStep);
    std::vector<double> shifts(padded), sums(padded), squares(padded);
    for (int64_t r = 0; r < tile.rows; ++r) {
      const std::byte* const row = x + 4 * tile.PlaceOf(r, 0);
      shifts[r] = cpu::ShiftAt(row);
      if (!tile.across) loops.deviate_along(row, tile.length, &shifts[r], &sums[r], &squares[r]);
    }
    for (int64_t i = 0; tile.across && i < tile.length; ++i) {
      loops.deviate_across(x + 4 * i * tile.rows, tile.rows, shifts.data(), sums.data(),
                           squares.data());
    }
    for (int64_t r = 0; r < tile.rows; ++r) {
      Add(tile, r, before, cpu::TermSpread::Of(tile.length, shifts[r], sums[r], squares[r]),
          tile.length);
    }
  }

  void Merge(const RowTile& tile, int64_t before, int64_t added) override {
    for (int64_t r = 0; r < tile.rows; ++r)
      Add(tile, r, before, {tile.spare[r], tile.spare[tile.pitch + r]}, added);
  }

  void WriteRows(const RowTile& tile) override {
    const auto count = static_cast<double>(tile.length);
    for (int64_t r = 0; r < tile.rows; ++r) {
      const cpu::TermSpread spread = count > 0 ? SpreadOf(tile, r) : cpu::TermSpread{0, NAN};
      tile.Set(1, r, spread.Finished(problem_, count));
      if (problem_.mean != nullptr) tile.Set(2, r, spread.sum / count);
    }
  }

 private:
  static cpu::TermSpread SpreadOf(const RowTile& tile, int64_t r) {
    return {tile.Field(kSum)[r], tile.Field(kDeviation)[r]};
  }

  static void Add(const RowTile& tile, int64_t r, int64_t before, const cpu::TermSpread& later,
                  int64_t added) {
    cpu::TermSpread spread = SpreadOf(tile, r);
    spread.Add(before, later, added);
    tile.Field(kSum)[r] = spread.sum;
    tile.Field(kDeviation)[r] = spread.deviation;
  }

  Variance problem_;
  Isa isa_;
  std::vector<float> widened_;
};

// For each term: its map, and joining it to the total.
template <class... Each>
double FlopsOfReducer(int reducer, OperatorList<Each...> /*list*/) {
  constexpr int kFlops[] = {Each::kCostly || std::is_same_v<Each, ops::SumOfPowers>
                                ? 2 * kRowExpFlops + 3 * Each::kInputs
                            : Each::kTakesIntegers ? 1
                                                   : Each::kDegree + Each::kInputs...};
  return kFlops[reducer];
}

}  // namespace

void RowWork::AddSums(std::string name, int64_t rows, int64_t count, const std::vector<Sum>& sums,
                      bool divides, double divisor) {
  RowJob& added = Begin(std::move(name), rows, count, true);
  added.fields = 2 * std::ssize(sums);
  added.flops.gather = static_cast<double>(sums.size());
  added.method = std::make_shared<SumsMethod>(*this, sums, divides, divisor);
}

void RestateReduction(RowWork& work) {
  const Reduction problem = LowerReduction(work.call);
  for (size_t position = 0; position < problem.x.size(); ++position) {
    const TensorView* largest = &problem.x[position];
    for (const TensorView* other : problem.others) {
      if (other != nullptr && other->highest - other->lowest > largest->highest - largest->lowest)
        largest = other;
    }
    RowJob& job = work.Begin("whole rows", *largest, problem.ShapeAt(position), problem.axes);
    job.phase = 0;
    job.fields = ReductionMethod::kFields;
    job.flops.gather = FlopsOfReducer(problem.reducer, ops::Reducers()) +
                       (problem.indices != nullptr ? 1 : 0) +
                       (problem.prologue != nullptr ? FlopsOf(*problem.prologue) : 0);
    const DType dtype = problem.DTypeAt(position);
    job.can_add = cpu::CombineOf(problem.reducer) == Combine::kSum && problem.finish.root == 1 &&
                  (IsFloat(dtype) ? IsFloat(problem.out[position].dtype)
                                  : dtype == kInt64 && problem.out[position].dtype == kInt64);
    job.method = std::make_shared<ReductionMethod>(problem, position, work);
  }
}

void RestateRange(RowWork& work) {
  const auto problem = Lower<WholeRange>(work.call);
  RowJob& job = work.Begin("whole rows", problem.x, kAllAxes);
  job.fields = 2;
  job.flops.gather = 2;
  work.Add(RowOperand::kElements, &problem.x);
  for (const TensorView* out : {&problem.least, &problem.largest})
    work.Add(RowOperand::kRows, out, RowWork::kWritten);
  job.method = std::make_shared<RangeMethod>(problem.x.dtype, work.settings.isa);
}

void RestateVariance(RowWork& work) {
  const auto problem = Lower<Variance>(work.call);
  RowJob& job = work.Begin("whole rows", problem.x, problem.axes);
  job.fields = VarianceMethod::kFields;
  job.flops = {.gather = 4, .settle = 6};
  work.Add(RowOperand::kElements, &problem.x);
  for (const TensorView* out : {&problem.spread, problem.mean})
    work.Add(RowOperand::kRows, out, RowWork::kWritten);
  job.method = std::make_shared<VarianceMethod>(problem, work.settings.isa);
}

}  // namespace opsnn::sim
