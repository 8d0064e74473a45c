// A cell along a sequence. A time step is a product with the packed hidden weights, and then the
// cell's formula on sums that are still in cache. The states stay in the workspace.
#include "backend/cpu/sequences/hidden_weights.h"
#include "backend/cpu/sequences/kernels.h"
#include "backend/cpu/sequences/loops.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "engine/product.h"

namespace opsnn::cpu {
namespace {

using cells::Backward;
using cells::Formula;
using cells::Forward;

Matrix At(const TensorView* sequence, int64_t time) {
  return sequence != nullptr ? MatrixOf(*sequence).Moved(time * StepOf(*sequence, 0)) : Matrix();
}

int64_t BatchSizeAt(const TensorView& sizes, int64_t time) {
  return LoadInteger(sizes.dtype, ElementAt(sizes, time * StepOf(sizes, 0)));
}

// Splits off the rows that take part at this time, and leaves the others.
Rectangle TakeActive(const RecurrentLayer& layer, int64_t time, Rectangle& part) {
  Rectangle active = part;
  if (layer.batch_sizes != nullptr) {
    const int64_t size = BatchSizeAt(*layer.batch_sizes, time);
    active.rows = std::clamp<int64_t>(size - part.first_row, 0, part.rows);
  }
  part.first_row += active.rows;
  part.rows -= active.rows;
  return active;
}

// Threads share the rows if each then has enough of them to pay for reading all the weights, since
// they need not meet until the end. Otherwise they share the units, and meet after each step.
class SequenceTask : public CpuTask {
 protected:
  SequenceTask(const Call& call, const Settings& settings, const RecurrentLayer& layer,
               const TensorView& terms, bool is_forward)
      : CpuTask(call, settings),
        computed_(terms.dtype),
        times_(terms.dims[0]),
        rows_(terms.dims[1]),
        units_(layer.weight->dims[1]),
        gates_(layer.gate_count()),
        weights_(settings, computed_, is_forward ? gates_ : 1,
                 is_forward ? units_ : gates_ * units_, units_),
        // An odd number of cache lines, so that neighbouring rows fall into different sets.
        pitch_(RoundUp(units_, kSequenceStep) | kSequenceStep) {
    if (rows_ == 0 || units_ == 0) return;
    const int64_t row_work = layer.weight->size;
    const int64_t least_rows = weights_.bytes() <= kCachedBytes ? 1 : kRowsPerPass;
    const int64_t worth_a_thread = kLeastWork / row_work / std::max<int64_t>(times_, 1);
    const EvenSplit rows = SplitEvenly(rows_, std::max(least_rows, worth_a_thread), team_);
    const int64_t least_units = kLeastWork / (gates_ * units_) / rows_;
    const EvenSplit strips =
        SplitEvenly(weights_.strips(), least_units / weights_.strip_width(), team_);
    shares_rows_ = rows.parts >= strips.parts;
    split_ = shares_rows_ ? rows : strips;
    scratch_bytes_ = weights_.bytes() + (is_forward ? 3 + gates_ : 2) * state_bytes();
  }

  Matrix State(std::byte* scratch, int number) const {
    return {scratch + weights_.bytes() + number * state_bytes(), computed_, pitch_, 1};
  }

  int64_t TimeOf(const RecurrentLayer& layer, int64_t step) const {
    return layer.reverse ? times_ - 1 - step : step;
  }

  void CheckBatchSizes(const RecurrentLayer& layer) const {
    for (int64_t time = 0, most = rows_; layer.batch_sizes != nullptr && time < times_; ++time) {
      const int64_t size = BatchSizeAt(*layer.batch_sizes, time);
      if (size < 0 || size > most) {
        Refuse("batchSizes: expected sizes that never grow, here from 0 to ", most, ", given ",
               size, " at position [", time, "]");
      }
      most = size;
    }
  }

  // Calls pack(mover, strip) for each strip, and then work(mover, step, part) for the steps from
  // -1, which loads the states, to times_, which stores them.
  template <class Pack, class Work>
  void RunSteps(const Pack& pack, const Work& work) const {
    const auto steps = [&](int64_t first, int64_t end, const Rectangle& whole) {
      const Mover mover(settings_);
      for (int64_t step = first; step < end; ++step) {
        for (int64_t row = 0; row < whole.rows; row += 3 * kRowsPerPass) {
          const int64_t rows = std::min(3 * kRowsPerPass, whole.rows - row);
          work(mover, step, Rectangle{whole.first_row + row, rows, whole.first_unit, whole.units});
        }
      }
    };
    KeepingTeam(split_.parts > 1 ? team_ : 1, [&] {
      InParallel(SplitEvenly(weights_.strips(), 1, split_.parts),
                 [&](int /*part*/, int64_t first, int64_t end) {
                   const Mover mover(settings_);
                   for (int64_t strip = first; strip < end; ++strip) pack(mover, strip);
                 });
      if (shares_rows_) {
        return InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
          steps(-1, times_ + 1, {first, end - first, 0, units_});
        });
      }
      const int64_t width = weights_.strip_width();
      for (int64_t step = -1; step <= times_; ++step) {
        InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
          const int64_t units = std::min(end * width, units_) - first * width;
          steps(step, step + 1, {0, rows_, first * width, units});
        });
      }
    });
  }

  const DType computed_;
  const int64_t times_, rows_, units_;
  const int gates_;
  const HiddenWeights weights_;

 private:
  static constexpr int64_t kCachedBytes = 320 << 10, kRowsPerPass = 24;
  static constexpr int64_t kLeastWork = 1 << 16;  // Multiplications, for a thread in a region.

  int64_t state_bytes() const { return rows_ * pitch_ * SizeOf(computed_); }

  double Flops(const Call& /*call*/) const final {
    return 2.0 * static_cast<double>(times_) * rows_ * gates_ * units_ * units_;
  }

  Description Describe(const Call& /*call*/) const final {
    Description description{.split = split_};
    description.plan.Add("steps", times_).Add("stripWidth", weights_.strip_width());
    description.notes.emplace_back(shares_rows_ ? "Threads share the rows of the batch."
                                                : "Threads share strips of units at each step.");
    return description;
  }

  const int64_t pitch_;
  bool shares_rows_ = true;
  EvenSplit split_;
};

class RecurrenceTask final : public SequenceTask {
 public:
  RecurrenceTask(const Call& call, const Settings& settings)
      : RecurrenceTask(call, settings, Lower<RecurrenceProblem>(call)) {}

 private:
  RecurrenceTask(const Call& call, const Settings& settings, const RecurrenceProblem& p)
      : SequenceTask(call, settings, p.layer, *p.inputs, true) {}

  // Other threads may still be reading the old h, so it has two places, which take turns.
  void Step(const RecurrenceProblem& p, std::byte* scratch, const Mover& mover, int64_t step,
            const Rectangle& part) const {
    const RecurrentLayer& layer = p.layer;
    const bool is_lstm = layer.c0 != nullptr;
    const Matrix old_h = State(scratch, step & 1), h = State(scratch, ~step & 1);
    const Matrix c = is_lstm ? State(scratch, 2) : Matrix();
    if (step < 0) {
      CopyRectangle(mover, MatrixOf(layer.h0), h, part);
      return CopyRectangle(mover, MatrixOf(layer.c0), c, part);
    }
    if (step == times_) {
      CopyRectangle(mover, old_h, MatrixOf(p.last_h), part);
      return CopyRectangle(mover, c, MatrixOf(p.last_c), part);
    }
    const int64_t time = TimeOf(layer, step);
    Rectangle idle = part;
    const Rectangle active = TakeActive(layer, time, idle);
    CellOperands operands;
    for (int gate = 0; gate < gates_; ++gate) {
      const Matrix sums = operands[Forward::kHiddenTerms + gate] = State(scratch, 3 + gate);
      weights_.Multiply(old_h, gate, sums, false, active, scratch);
      operands[Forward::kInputTerms + gate] = At(p.inputs, time).From(0, gate * units_);
      operands[Forward::kInputBiases + gate] = MatrixOf(p.input_bias).From(0, gate * units_);
      operands[Forward::kHiddenBiases + gate] = MatrixOf(p.hidden_bias).From(0, gate * units_);
    }
    for (int gate = 0; gate < cells::kGates; ++gate) {
      operands[Forward::kActivations + gate] = At(layer.gates[gate], time);
      CopyRectangle(mover, {}, operands[Forward::kActivations + gate], idle);
    }
    operands[Forward::kState] = is_lstm ? c : old_h;
    operands[Forward::kH] = h;
    operands[Forward::kC] = c;
    operands[Forward::kTanhC] = At(p.tanh_c, time);
    RunCells(settings_, is_lstm ? Formula::kLstm : Formula::kGru, computed_, operands, active);

    CopyRectangle(mover, h, At(p.y, time), active);
    CopyRectangle(mover, {}, At(p.y, time), idle);
    CopyRectangle(mover, {}, At(p.tanh_c, time), idle);
    CopyRectangle(mover, old_h, h, idle);
    CopyRectangle(mover, h, At(layer.h, time), part);
    CopyRectangle(mover, c, At(layer.c, time), part);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<RecurrenceProblem>(call);
    CheckBatchSizes(p.layer);
    if (scratch_bytes_ == 0) return;
    RunSteps(
        [&](const Mover& mover, int64_t strip) {
          for (int gate = 0; gate < gates_; ++gate) {
            const Matrix weight = MatrixOf(p.layer.weight).From(gate * units_, 0);
            weights_.Pack(mover, weight.Transposed(), gate, strip, scratch);
          }
        },
        [&](const Mover& mover, int64_t step, const Rectangle& part) {
          Step(p, scratch, mover, step, part);
        });
  }
};

class RecurrenceGradientTask final : public SequenceTask {
 public:
  RecurrenceGradientTask(const Call& call, const Settings& settings)
      : RecurrenceGradientTask(call, settings, Lower<RecurrenceGradientProblem>(call)) {}

 private:
  RecurrenceGradientTask(const Call& call, const Settings& settings,
                         const RecurrenceGradientProblem& p)
      : SequenceTask(call, settings, p.layer, *p.dinputs, false) {}

  // A step begins with the product that ends the one before, since that needs all its units.
  void Step(const RecurrenceGradientProblem& p, std::byte* scratch, const Mover& mover,
            int64_t step, const Rectangle& part) const {
    const RecurrentLayer& layer = p.layer;
    const bool is_lstm = layer.c0 != nullptr;
    const Matrix dh = State(scratch, 0), dc = is_lstm ? State(scratch, 1) : Matrix();
    if (step < 0) {
      CopyRectangle(mover, MatrixOf(p.dlast_h), dh, part);
      return CopyRectangle(mover, MatrixOf(p.dlast_c), dc, part);
    }
    const int64_t undone = times_ - 1 - step;  // The step of the forward pass.
    if (step > 0) {
      const int64_t later = TimeOf(layer, undone + 1);
      Rectangle idle = part;
      weights_.Multiply(At(is_lstm ? p.dinputs : p.dhidden, later), 0, dh, true,
                        TakeActive(layer, later, idle), scratch);
    }
    if (step == times_) {
      CopyRectangle(mover, dh, MatrixOf(p.dh0), part);
      return CopyRectangle(mover, dc, MatrixOf(p.dc0), part);
    }
    const int64_t time = TimeOf(layer, undone);
    Rectangle idle = part;
    const Rectangle active = TakeActive(layer, time, idle);
    CellOperands operands;
    for (int gate = 0; gate < cells::kGates; ++gate) {
      operands[Backward::kActivations + gate] = At(layer.gates[gate], time);
    }
    for (int gate = 0; gate < gates_; ++gate) {
      operands[Backward::kDinputTerms + gate] = At(p.dinputs, time).From(0, gate * units_);
      operands[Backward::kDhiddenTerms + gate] = At(p.dhidden, time).From(0, gate * units_);
      CopyRectangle(mover, {}, operands[Backward::kDinputTerms + gate], idle);
      CopyRectangle(mover, {}, operands[Backward::kDhiddenTerms + gate], idle);
    }
    operands[Backward::kState] = undone == 0
                                     ? MatrixOf(is_lstm ? layer.c0 : layer.h0)
                                     : At(is_lstm ? layer.c : layer.h, TimeOf(layer, undone - 1));
    operands[Backward::kC] = At(layer.c, time);
    operands[Backward::kDy] = At(p.dy, time);
    operands[Backward::kDh] = operands[Backward::kDhBefore] = dh;
    operands[Backward::kDc] = operands[Backward::kDcBefore] = dc;
    RunCells(settings_, is_lstm ? Formula::kLstmGradient : Formula::kGruGradient, computed_,
             operands, active);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<RecurrenceGradientProblem>(call);
    CheckBatchSizes(p.layer);
    if (scratch_bytes_ == 0) return;
    RunSteps(
        [&](const Mover& mover, int64_t strip) {
          weights_.Pack(mover, MatrixOf(p.layer.weight), 0, strip, scratch);
        },
        [&](const Mover& mover, int64_t step, const Rectangle& part) {
          Step(p, scratch, mover, step, part);
        });
  }
};

}  // namespace

std::shared_ptr<Task> PlanRecurrence(const Call& call, const Settings& settings, Device& device) {
  return Plan<RecurrenceTask>(call, settings, device);
}

std::shared_ptr<Task> PlanRecurrenceGradient(const Call& call, const Settings& settings,
                                             Device& device) {
  return Plan<RecurrenceGradientTask>(call, settings, device);
}

}  // namespace opsnn::cpu
