// Runs a method on float64 copies of each matrix. The results of the whole batch wait in scratch
// memory, so that nothing is written if one matrix is refused or Eigen runs out of memory.
#include <atomic>

#include "backend/cpu/linalg/blas.h"
#include "backend/cpu/linalg/kernels.h"
#include "backend/cpu/linalg/methods.h"
#include "backend/cpu/matrix_copy.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

using Method = DecompositionProblem::Method;
constexpr int kOperands = DecompositionProblem::kMostOperands;

struct Routine {
  DenseMethod* run;
  int overwritten = -1;  // The input that is loaded into the first output.
};

// In the order of Method.
constexpr Routine kRoutines[] = {{&Invert},     {&FactorLu, 0},      {&LogDeterminant},
                                 {&SolveLu, 2}, {&SolveTriangle, 1}, {&FactorCholesky, 0},
                                 {&FactorQr},   {&FactorSvd}};

constexpr MatrixStack kAbsent;

// The copies of one matrix of each stack, one after another.
class Copies {
 public:
  Copies() = default;
  explicit Copies(const MatrixStack* stacks) {
    for (int k = 0; k < kOperands; ++k) {
      const MatrixStack& stack = stacks[k];
      if (stack.empty()) continue;
      // Columns that lie a multiple of 512 bytes apart would share few sets of the cache.
      const int64_t pitch = stack.rows + (stack.rows % 64 == 0 && stack.columns > 1 ? 8 : 0);
      starts_[k] = bytes_;
      pitches_[k] = pitch;
      bytes_ += RoundUp(pitch * stack.columns, 2) * 8;
    }
  }

  int64_t bytes() const { return bytes_; }

  std::array<Dense, kOperands> At(const MatrixStack* stacks, std::byte* room) const {
    std::array<Dense, kOperands> copies;
    for (int k = 0; k < kOperands; ++k) {
      const MatrixStack& stack = stacks[k].empty() ? kAbsent : stacks[k];
      copies[k] = {reinterpret_cast<double*>(room + starts_[k]), stack.rows, stack.columns,
                   pitches_[k]};
    }
    return copies;
  }

 private:
  int64_t starts_[kOperands] = {}, pitches_[kOperands] = {}, bytes_ = 0;
};

[[noreturn]] void RefuseFault(const DecompositionProblem& problem, int64_t index, int64_t place) {
  Shape position = problem.batch;
  for (int axis = position.rank() - 1; axis >= 0; index /= problem.batch[axis--]) {
    position[axis] = index % problem.batch[axis];
  }
  const std::string one =
      position.rank() > 0 ? Concat("one at ", std::span<const int64_t>(position)) : "one";
  const int64_t columns = problem.in[0].columns;
  switch (problem.method) {
    case Method::kCholesky:
      Refuse("a: expected positive-definite matrices, given ", one,
             " whose leading minor of order ", place, " is not positive");
    case Method::kSvd:
      Refuse("a: expected finite matrices, given ", one, " whose element [", (place - 1) / columns,
             ", ", (place - 1) % columns, "] is not");
    case Method::kSolveLu:
      Refuse("pivots: expected vectors of numbers from 1 to ", columns, ", given ", one,
             " whose element ", place - 1, " is not");
    default:
      Refuse("a: expected matrices of full rank, given ", one, " whose pivot ", place, " is zero");
  }
}

class DecompositionTask final : public CpuTask {
 public:
  DecompositionTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto problem = Lower<DecompositionProblem>(call);
    // If nothing is written, the sizes have no bounds.
    const auto is_written = [](const MatrixStack& stack) { return !stack.empty(); };
    if (std::ranges::count(problem.batch, 0) > 0) return;
    if (std::ranges::none_of(problem.out, is_written) && !is_written(problem.info)) return;
    const int64_t count = DenseView(kUint8, problem.batch).size;
    int64_t longest = 0;
    double elements = 1;
    for (const MatrixStack* stacks : {problem.in, problem.out}) {
      for (const MatrixStack& stack : std::span(stacks, kOperands)) {
        if (stack.empty()) continue;
        longest = std::max({longest, stack.rows, stack.columns});
        elements += static_cast<double>(stack.rows) * static_cast<double>(stack.columns);
      }
    }
    // Eigen hands sizes to BLAS as int.
    if (longest > 1 << 30 || elements * static_cast<double>(count) > 0x1p50) {
      Refuse(call.param(0).name,
             ": expected at most 2^30 rows and columns, and 2^50 elements in all");
    }
    const double side = std::min(problem.in[0].rows, problem.in[0].columns);
    flops_ = elements * side * static_cast<double>(count);
    inputs_ = Copies(problem.in);
    outputs_ = Copies(problem.out);
    room_bytes_ = BlasScope::RoomBytes(longest);
    // A few large matrices take turns with the whole team.
    const bool shares_matrices = side >= 128 && count < 4 * int64_t{team_} && count % team_ != 0;
    split_ = SplitEvenly(count, static_cast<int64_t>(kLeastWork / (elements * side + 256)),
                         shares_matrices ? 1 : team_);
    helpers_ = shares_matrices ? team_ : 1;
    part_bytes_ = RoundUp(inputs_.bytes(), kCacheLine) + helpers_ * room_bytes_;
    scratch_bytes_ =
        split_.parts * part_bytes_ + count * (outputs_.bytes() + int64_t{sizeof(int64_t)});
  }

  double Flops(const Call& /*call*/) const override { return flops_; }

 private:
  static constexpr double kLeastWork = 1 << 15;

  // Of one matrix, with `helpers_` threads.
  void CopyInBands(const Matrix& from, const Matrix& to, int64_t rows, int64_t columns) const {
    const EvenSplit bands{columns, static_cast<int>(std::min<int64_t>(helpers_, columns))};
    ForEachPart(bands.parts, helpers_, [&](int part) {
      const FloatMode mode(Subnormals::kKeep);
      const int64_t first = bands.FirstOf(part);
      CopyMatrix(settings_, from.From(0, first), to.From(0, first), rows,
                 bands.FirstOf(part + 1) - first);
    });
  }

  // A lone part may open regions of its own.
  template <class Work>
  void ForEachShare(const Work& work) const {
    if (helpers_ == 1) return InParallel(split_, work);
    KeepingTeam(helpers_, [&] { work(0, 0, split_.units); });
  }

  void Compute(const Call& call, std::byte* scratch) override {
    if (split_.units == 0) return;
    const auto problem = Lower<DecompositionProblem>(call);
    std::byte* const results = scratch + split_.parts * part_bytes_;
    auto* const faults = reinterpret_cast<int64_t*>(results + split_.units * outputs_.bytes());
    const auto results_of = [&](int64_t n) {
      return outputs_.At(problem.out, results + n * outputs_.bytes());
    };

    const Routine& routine = kRoutines[static_cast<int>(problem.method)];
    std::atomic<bool> lacks_memory = false;
    ForEachShare([&](int part, int64_t first, int64_t end) {
      std::byte* const rooms = scratch + part * part_bytes_;
      const BlasScope scope(settings_.isa, helpers_, rooms, room_bytes_);
      auto in = inputs_.At(problem.in, rooms + helpers_ * room_bytes_);
      try {
        for (int64_t n = first; n < end; ++n) {
          const auto out = results_of(n);
          if (routine.overwritten >= 0) in[routine.overwritten] = out[0];
          for (int k = 0; k < kOperands; ++k) {
            if (problem.in[k].empty()) continue;
            CopyInBands(problem.in[k].At(problem.batch, n), in[k].matrix(), in[k].rows,
                        in[k].columns);
          }
          faults[n] = routine.run(problem, in.data(), out.data());
        }
      } catch (const std::bad_alloc&) {
        lacks_memory = true;
      }
    });
    if (lacks_memory) throw std::bad_alloc();
    for (int64_t n = 0; problem.refuses_faults && n < split_.units; ++n) {
      if (faults[n] != 0) RefuseFault(problem, n, faults[n]);
    }

    ForEachShare([&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t n = first; n < end; ++n) {
        const auto out = results_of(n);
        for (int k = 0; k < kOperands; ++k) {
          if (problem.out[k].empty()) continue;
          CopyInBands(out[k].matrix(), problem.out[k].At(problem.batch, n), out[k].rows,
                      out[k].columns);
        }
        if (problem.info.empty()) continue;
        StoreElement(problem.info.first.dtype, problem.info.At(problem.batch, n).data,
                     static_cast<double>(faults[n]));
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("matrices", split_.units).Add("threadsPerMatrix", helpers_);
    description.notes.emplace_back("Each matrix is decomposed in float64.");
    return description;
  }

  EvenSplit split_;
  int helpers_ = 1;
  Copies inputs_, outputs_;
  int64_t room_bytes_ = 0, part_bytes_ = 0;
  double flops_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanDecomposition(const Call& call, const Settings& settings,
                                        Device& device) {
  return Plan<DecompositionTask>(call, settings, device);
}

}  // namespace opsnn::cpu
