// What Muon and Adafactor share. Each weight takes several passes, so it is finished while it is in
// the cache: a large one by all threads together, and a small one by a single thread.
#pragma once

#include <vector>

#include "backend/cpu/steps/coded_tensor.h"
#include "backend/cpu/steps/crew.h"
#include "backend/cpu/steps/matrix_loops.h"
#include "backend/cpu/task.h"

namespace opsnn::cpu {

// One list position that is not empty, as phase 2 finds it.
struct MatrixPosition {
  size_t index;
  const TensorView& view;  // Of the weight.
  CodedTensor weights, gradients;
  std::optional<CodedTensor> state;
  double factor;  // Of the gradient.
  double count;   // Of the steps before this one.
  const MatrixStepLoopsOf& loops;
  Crew crew;

  // Calls work(first element, count) for each tile.
  template <class Work>
  void ForEachTile(const Work& work) const {
    constexpr int64_t kLeastTiles = 16, kEach = StepTile::kElements;
    crew.Share(TilesOf(view), kLeastTiles, [&](int /*part*/, int64_t begin, int64_t end) {
      for (int64_t first = begin * kEach; first < end * kEach; first += kEach) {
        work(first, std::min(kEach, view.size - first));
      }
    });
  }

  // Adds up what `work` returns, in the tiles' order. `parts` has room for each tile's.
  template <class Work>
  Squares SumOverTiles(Squares* parts, const Work& work) const {
    ForEachTile([&](int64_t first, int64_t length) {
      parts[first / StepTile::kElements] = work(first, length);
    });
    Squares sums = {};
    for (const Squares& part : std::span(parts, TilesOf(view))) {
      for (int k = 0; k < 2; ++k) sums[k] += part[k];
    }
    return sums;
  }

  static int64_t TilesOf(const TensorView& weight) {
    return CeilDiv(weight.size, StepTile::kElements);
  }
  // What a weight is computed in.
  static DType LanesOf(const TensorView& weight) {
    return weight.dtype == kFloat64 ? kFloat64 : kFloat32;
  }
};

class MatrixStepTask : public CpuTask {
 protected:
  MatrixStepTask(const Call& call, const Settings& settings, const StepRule& rule)
      : CpuTask(call, settings), rule_(rule), prepared_(call.leaders().size()) {}

  // For the end of a subclass's constructor.
  void Deal(const Call& call);

  // In elements of a pass over memory, roughly.
  virtual double WorkOf(const TensorView& weight) const = 0;
  virtual int64_t ScratchOf(const TensorView& weight, int threads) const = 0;
  // Must not throw.
  virtual void Step(const Call& call, const MatrixPosition& position, std::byte* scratch) const = 0;

 private:
  void Compute(const Call& call, std::byte* scratch) final;
  Description Describe(const Call& call) const final;

  const StepRule& rule_;
  std::vector<PreparedStep> prepared_;
  std::vector<size_t> large_;
  std::vector<std::vector<size_t>> small_;  // For each thread.
  int64_t bytes_per_thread_ = 0;
};

}  // namespace opsnn::cpu
