// Triangular systems by substitution, for a few right-hand sides at a time.
#include "engine/triangular.h"

#include "backend/cpu/products/double_rows.h"
#include "backend/cpu/products/kernels.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class TriangularTask final : public CpuTask {
 public:
  TriangularTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto problem = Lower<TriangularProblem>(call);
    // The first block of each system also copies the coefficients, so there always is one.
    blocks_ = problem.side > 0 ? std::max<int64_t>(CeilDiv(problem.columns, kColumns), 1) : 0;
    const int64_t side = std::min<int64_t>(problem.side, 256);
    split_ = SplitEvenly(problem.batch.size() * blocks_, 4096 / (side * side + 1), team_);
    bytes_per_thread_ =
        RoundUp(problem.side * (kColumns + 1) * int64_t{sizeof(double)}, kCacheLine);
    scratch_bytes_ = split_.parts * bytes_per_thread_;
  }

 private:
  static constexpr int64_t kColumns = 16;  // Their sums stay in registers.

  void Solve(const TriangularProblem& problem, int64_t unit, double* solved) const {
    const Axes<4>::Offsets at = problem.batch.OffsetsOf(unit / blocks_);
    const int64_t side = problem.side, first = unit % blocks_ * kColumns;
    const int64_t columns = std::min(kColumns, problem.columns - first);
    double* const row = solved + side * kColumns;
    for (int64_t step = 0; step < side; ++step) {
      const int64_t i = problem.upper ? side - 1 - step : step;
      const int64_t known = problem.upper ? i + 1 : 0;
      LoadRow(settings_.isa, problem.coefficients.Moved(at[0]).From(i, 0), row, side);
      if (first == 0) StoreRow(settings_.isa, row, problem.copy.Moved(at[3]).From(i, 0), side);
      if (columns == 0) continue;

      double sums[kColumns] = {};
      for (int64_t p = known; p < known + step; ++p) {
        for (int64_t j = 0; j < kColumns; ++j) sums[j] += row[p] * solved[p * kColumns + j];
      }
      double* const x = solved + i * kColumns;
      std::fill_n(x, kColumns, 0.0);
      LoadRow(settings_.isa, problem.right.Moved(at[1]).From(i, first), x, columns);
      const double diagonal = problem.unit_diagonal ? 1 : row[i];
      for (int64_t j = 0; j < kColumns; ++j) x[j] = (x[j] - sums[j]) / diagonal;
      StoreRow(settings_.isa, x, problem.solution.Moved(at[2]).From(i, first), columns);
    }
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<TriangularProblem>(call);
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      for (int64_t unit = first; unit < end; ++unit) {
        Solve(problem, unit, reinterpret_cast<double*>(scratch + part * bytes_per_thread_));
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("blockColumns", kColumns).Add("blocksPerSystem", blocks_);
    return description;
  }

  int64_t blocks_, bytes_per_thread_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanTriangular(const Call& call, const Settings& settings, Device& device) {
  return Plan<TriangularTask>(call, settings, device);
}

}  // namespace opsnn::cpu
