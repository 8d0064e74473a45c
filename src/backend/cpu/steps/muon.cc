#include <algorithm>
#include <cmath>

#include "backend/cpu/steps/kernels.h"
#include "backend/cpu/steps/matrix_task.h"
#include "backend/cpu/steps/newton_schulz.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class MuonStep {
 public:
  MuonStep(const TensorView& weight, int threads, const Settings& settings, Allotment& room)
      : is_float64_(weight.dtype == kFloat64),
        updates_(room.Take<float>(weight.size)),
        parts_(room.Take<Squares>(MatrixPosition::TilesOf(weight))),
        orthogonalizer_(weight.dims[0], weight.dims[1], threads, settings, room) {}

  void Run(const MatrixPosition& x, const MuonProblem& problem) const {
    const double scale = 1 / std::max(UpdateMomentum(x, problem), problem.eps);
    x.ForEachTile([&](int64_t first, int64_t count) {
      for (float& u : std::span(updates_ + first, count)) u = static_cast<float>(u * scale);
    });
    orthogonalizer_.Run(problem.iteration, updates_, x.crew);

    const auto rows = static_cast<double>(x.view.dims[0]);
    const auto columns = static_cast<double>(x.view.dims[1]);
    const double adjustment = problem.match_rms ? 0.2 * std::sqrt(std::max(rows, columns))
                                                : std::sqrt(std::max(1.0, rows / columns));
    x.ForEachTile([&](int64_t first, int64_t count) {
      StepTile tile;
      double wide[StepTile::kElements];
      if (is_float64_) std::copy_n(updates_ + first, count, wide);
      x.loops.descend({x.weights.Load(first, count, tile), UpdatesAt(first, wide), count},
                      1 - problem.lr * problem.decay, problem.lr * adjustment);
      x.weights.Store(first, count, tile);
    });
  }

 private:
  // For the loops, whose arrays all have the weight's width.
  std::byte* UpdatesAt(int64_t first, double* wide) const {
    return is_float64_ ? reinterpret_cast<std::byte*>(wide)
                       : reinterpret_cast<std::byte*>(updates_ + first);
  }

  // Returns the norm of the update.
  double UpdateMomentum(const MatrixPosition& x, const MuonProblem& problem) const {
    const Squares sums = x.SumOverTiles(parts_, [&](int64_t first, int64_t count) {
      StepTile tiles[2];
      double wide[StepTile::kElements];
      const double squares = x.loops.momentum(
          {x.gradients.Load(first, count, tiles[0]), x.state->Load(first, count, tiles[1]),
           UpdatesAt(first, wide), count, x.factor, problem.momentum, 1 - problem.momentum},
          problem.nesterov);
      x.state->Store(first, count, tiles[1]);
      if (is_float64_) std::copy_n(wide, count, updates_ + first);
      return Squares{0, squares};
    });
    return std::sqrt(sums[1]);
  }

  bool is_float64_;
  float* updates_;
  Squares* parts_;
  Orthogonalizer orthogonalizer_;
};

class MuonTask final : public MatrixStepTask {
 public:
  MuonTask(const Call& call, const Settings& settings)
      : MatrixStepTask(call, settings, Lower<MuonProblem>(call).rule) {
    Deal(call);
  }

 private:
  // Its many regions are short, so a weight is worth sharing later than its products suggest.
  double WorkOf(const TensorView& weight) const override {
    return weight.size * (3 + std::min(weight.dims[0], weight.dims[1]) / 8.0);
  }

  int64_t ScratchOf(const TensorView& weight, int threads) const override {
    Allotment room(nullptr);
    const MuonStep step(weight, threads, settings_, room);
    return room.bytes();
  }

  void Step(const Call& call, const MatrixPosition& x, std::byte* scratch) const override {
    Allotment room(scratch);
    MuonStep(x.view, x.crew.threads, settings_, room).Run(x, Lower<MuonProblem>(call));
  }
};

}  // namespace

std::shared_ptr<Task> PlanMuon(const Call& call, const Settings& settings, Device& device) {
  return Plan<MuonTask>(call, settings, device);
}

}  // namespace opsnn::cpu
