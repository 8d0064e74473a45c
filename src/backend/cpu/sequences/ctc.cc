// The forward-backward algorithm of Graves, Fernandez, Gomez and Schmidhuber, "Connectionist
// temporal classification" (2006). Vectors lie along the states, and threads share the samples.
// Each row of logarithms is kept near 0, so that the length of a sequence costs no digits.
#include "engine/ctc.h"

#include <numeric>

#include "backend/cpu/mover.h"
#include "backend/cpu/rows/series.h"
#include "backend/cpu/sequences/kernels.h"
#include "backend/cpu/sequences/loops.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/lowering.h"
#include "math/long_sum.h"

namespace opsnn::cpu {
namespace {

constexpr double kImpossible = -__builtin_huge_val();

// One sample's labels.
struct Transcript {
  Transcript(const Alignments& a, int64_t sample, int64_t labels_before)
      : view(*a.targets), length(a.target_lengths[sample]) {
    step = view.rank > 0 ? StepOf(view, view.rank - 1) : 0;
    first = view.rank == 2 ? sample * StepOf(view, 0) : labels_before * step;
  }

  int64_t operator[](int64_t k) const {
    return LoadInteger(view.dtype, ElementAt(view, first + k * step));
  }

  const TensorView& view;
  int64_t length, first, step;
};

// The sizes of a thread's memory, in elements.
struct Room {
  int64_t states;  // A row of the lattice lies between two margins of impossible states.
  int64_t line;    // One of an output.
  int64_t kept_rows;

  int64_t pitch() const { return states + 2 * kSequenceStep; }
  int64_t elements() const { return (kOwnRows + kept_rows) * pitch() + line; }
  static constexpr int kOwnRows = 5;
};

template <class T>
class Lattice {
 public:
  Lattice(const Settings& settings, const Alignments& a, const Room& room, std::byte* memory)
      : a_(a),
        room_(room),
        loops_(kDType == kFloat64 ? SequenceLoopsFor(settings.isa).float64
                                  : SequenceLoopsFor(settings.isa).float32),
        mover_(settings),
        labels_(reinterpret_cast<int64_t*>(memory)),
        rows_(reinterpret_cast<T*>(labels_ + room.states)) {}

  void Begin(int64_t sample, const Transcript& target) {
    sample_ = sample;
    length_ = target.length;
    times_ = a_.input_lengths[sample];
    padded_ = RoundUp(states(), kSequenceStep);
    std::fill_n(rows_, Room::kOwnRows * room_.pitch(), kImpossible);
    for (int64_t k = 0; k < length_; ++k) {
      labels_[k] = target[k];
      if (k > 0 && labels_[k] != labels_[k - 1]) Row(kSkips)[2 * k + 1] = 0;
    }
  }

  void Solve(const CtcProblem& p) {
    const TensorView& alpha = *p.log_alpha;
    const auto write = [&](int64_t time) {
      std::byte* const to = ElementAt(alpha, sample_ * StepOf(alpha, 0) + time * StepOf(alpha, 1));
      mover_.Copy({Bytes(line()), kDType}, {to, alpha.dtype, alpha.strides[2]}, 1, alpha.dims[2]);
    };
    std::fill_n(line(), alpha.dims[2], kImpossible);
    for (int64_t time = times_; time < alpha.dims[1]; ++time) write(time);
    const double likelihood = Forward([&](int64_t time, const T* row, double offset) {
      const auto rounded = static_cast<T>(offset);
      for (int64_t s = 0; s < states(); ++s) line()[s] = row[s] + rounded;
      write(time);
    });
    rows::Write(p.loss, sample_, -likelihood);
  }

  // The share of the paths in each state is normalised at each time by itself.
  void Solve(const CtcGradientProblem& p) {
    const int64_t classes = p.dx.dims[2];
    const auto write = [&](int64_t time) {
      mover_.Copy({Bytes(line()), kDType}, {LineOf(p.dx, time), p.dx.dtype, p.dx.strides[2]}, 1,
                  classes);
    };
    std::fill_n(line(), room_.line, 0);
    for (int64_t time = times_; time < p.dx.dims[0]; ++time) write(time);
    const double likelihood = Forward([&](int64_t time, const T* row, double /*offset*/) {
      std::copy_n(row, padded_, Row(Room::kOwnRows + time));
    });
    if (likelihood == kImpossible) {
      std::fill_n(line(), classes, p.zero_infinity ? 0 : NAN);
      for (int64_t time = 0; time < times_; ++time) write(time);
      return;
    }
    const double dy = rows::Read(p.dy, sample_);
    Start(states() - 1);
    for (int64_t time = times_ - 1; time >= 0; --time) {
      std::fill(line() + classes, line() + room_.line, 0);
      mover_.Copy({LineOf(a_.log_probs, time), a_.log_probs.dtype, a_.log_probs.strides[2]},
                  {Bytes(line()), kDType}, 1, classes);
      Advance(time, 1);
      T* const shares = Row(Room::kOwnRows + time);
      const double factor = dy / loops_.weigh(Bytes(shares), Bytes(Row(kArriving)), padded_);
      loops_.exponentiate(Bytes(line()), dy, room_.line);
      double blanks = shares[2 * length_];
      for (int64_t k = 0; k < length_; ++k) {
        blanks += shares[2 * k];
        line()[labels_[k]] -= static_cast<T>(factor) * shares[2 * k + 1];
      }
      line()[a_.blank] -= static_cast<T>(factor * blanks);
      write(time);
    }
  }

 private:
  static constexpr DType kDType = sizeof(T) == 8 ? kFloat64 : kFloat32;
  enum { kBefore, kAfter, kSkips, kEmitted, kArriving };

  static std::byte* Bytes(T* elements) { return reinterpret_cast<std::byte*>(elements); }
  int64_t states() const { return 2 * length_ + 1; }
  T* Row(int64_t number) const { return rows_ + number * room_.pitch() + kSequenceStep; }
  T* line() const { return rows_ + room_.elements() - room_.line; }
  std::byte* LineOf(const TensorView& view, int64_t time) const {
    return ElementAt(view, time * StepOf(view, 0) + sample_ * StepOf(view, 1));
  }

  // Every path comes from a state that leads to the first two, or to the last two.
  void Start(int64_t state) {
    current_ = Row(kBefore);
    spare_ = Row(kAfter);
    std::fill_n(current_, padded_, kImpossible);
    current_[state] = 0;
    shift_ = 0;
  }

  // `way` points to the states that paths come from.
  void Advance(int64_t time, int way) {
    const std::byte* const scores = LineOf(a_.log_probs, time);
    const DType dtype = a_.log_probs.dtype;
    const int64_t step = StepOf(a_.log_probs, 2) * SizeOf(dtype);
    const auto score = [&](int64_t label) {
      const std::byte* const at = scores + label * step;
      return dtype == kDType ? LoadUnaligned<T>(at) : static_cast<T>(rows::LoadNumber(dtype, at));
    };
    T* const emitted = Row(kEmitted);
    const T blank = emitted[2 * length_] = score(a_.blank);
    for (int64_t k = 0; k < length_; ++k) {
      emitted[2 * k] = blank;
      emitted[2 * k + 1] = score(labels_[k]);
    }
    const double largest =
        loops_.advance({Bytes(current_), Bytes(Row(kSkips) + way + 1), Bytes(emitted),
                        Bytes(Row(kArriving)), Bytes(spare_), padded_, way, shift_});
    shift_ = std::isfinite(largest) ? largest : 0;
    std::swap(current_, spare_);
  }

  // Calls visit(time, row, what was taken from the row), and returns the log-likelihood.
  template <class Visit>
  double Forward(const Visit& visit) {
    Start(0);
    LongSum offset;
    for (int64_t time = 0; time < times_; ++time) {
      offset += shift_;
      Advance(time, -1);
      visit(time, current_, offset.value());
    }
    const double blank = current_[2 * length_], label = current_[2 * length_ - 1];
    if (blank == kImpossible && label == kImpossible) return kImpossible;
    return offset.value() + std::max(blank, label) + std::log1p(std::exp(-std::abs(blank - label)));
  }

  const Alignments& a_;
  const Room room_;
  const SequenceLoopsOfDType& loops_;
  const Mover mover_;
  int64_t* const labels_;
  T* const rows_;
  int64_t sample_ = 0, length_ = 0, times_ = 0, padded_ = 0;
  T *current_ = nullptr, *spare_ = nullptr;
  double shift_ = 0;
};

void CheckLabels(const Alignments& a) {
  const int64_t classes = a.log_probs.dims[2];
  for (int64_t sample = 0, before = 0; sample < a.log_probs.dims[1]; ++sample) {
    const Transcript target(a, sample, before);
    for (int64_t k = 0; k < target.length; ++k) {
      if (target[k] >= 0 && target[k] < classes) continue;
      Refuse("targets: expected a class from 0 to ", classes - 1, ", given ", target[k],
             " at position ", a.targets->rank == 2 ? Shape{sample, k} : Shape{before + k});
    }
    before += target.length;
  }
}

int64_t Longest(std::span<const int64_t> lengths) {
  return lengths.empty() ? 0 : *std::max_element(lengths.begin(), lengths.end());
}

const TensorView& LinesOf(const CtcProblem& p) { return *p.log_alpha; }
const TensorView& LinesOf(const CtcGradientProblem& p) { return p.dx; }

template <class Problem>
class CtcTask final : public CpuTask {
 public:
  CtcTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto p = Lower<Problem>(call);
    const Alignments& a = p.alignments;
    const int64_t times = Longest(a.input_lengths);
    if (a.input_lengths.empty()) return;
    computed_ = AtLeastFloat32(Promote(a.log_probs.dtype, LinesOf(p).dtype));
    room_ = {RoundUp(2 * Longest(a.target_lengths) + 1, kSequenceStep),
             RoundUp(LinesOf(p).dims[2], kSequenceStep),
             std::is_same_v<Problem, CtcGradientProblem> ? times : 0};
    split_ = SplitEvenly(std::ssize(a.input_lengths), 4096 / room_.states / (times + 1), team_);
    // These refuse a size that overflows.
    DenseView(computed_, Shape{Room::kOwnRows + room_.kept_rows, room_.pitch()});
    thread_bytes_ = 8 * room_.states + room_.elements() * SizeOf(computed_);
    scratch_bytes_ = DenseView(kUint8, Shape{split_.parts, thread_bytes_}).size;
  }

 private:
  template <class T>
  void Solve(const Problem& p, int64_t first, int64_t end, std::byte* memory) const {
    const Alignments& a = p.alignments;
    Lattice<T> lattice(settings_, a, room_, memory);
    const auto lengths = a.target_lengths.begin();
    int64_t before = std::accumulate(lengths, lengths + first, int64_t{0});
    for (int64_t sample = first; sample < end; before += lengths[sample++]) {
      lattice.Begin(sample, Transcript(a, sample, before));
      lattice.Solve(p);
    }
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<Problem>(call);
    if (split_.units == 0) return;
    CheckLabels(p.alignments);
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      std::byte* const memory = scratch + part * thread_bytes_;
      computed_ == kFloat64 ? Solve<double>(p, first, end, memory)
                            : Solve<float>(p, first, end, memory);
    });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("samples", split_.units).Add("states", room_.states);
    return description;
  }

  DType computed_ = kFloat32;
  Room room_ = {};
  EvenSplit split_;
  int64_t thread_bytes_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanCtc(const Call& call, const Settings& settings, Device& device) {
  return Plan<CtcTask<CtcProblem>>(call, settings, device);
}

std::shared_ptr<Task> PlanCtcGradient(const Call& call, const Settings& settings, Device& device) {
  return Plan<CtcTask<CtcGradientProblem>>(call, settings, device);
}

}  // namespace opsnn::cpu
