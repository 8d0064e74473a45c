// A call restated for the row kernel: jobs over rows, in phases with barriers between them.
#pragma once

#include "backend/sim/global_tensor.h"
#include "backend/sim/rows/method.h"
#include "core/settings.h"
#include "engine/normalization.h"
#include "engine/operator.h"
#include "tiling/row_plan.h"

namespace opsnn::sim {

// What the time model charges for an exponential or a logarithm.
inline constexpr int kRowExpFlops = 16;

struct RowFlops {
  double gather = 0, write = 0;  // For each element.
  double settle = 1;             // For each row.
};

struct RowJob : RowProblem {
  std::string name;  // Of its stage.
  int phase = 0;     // The jobs of one phase run side by side, and have like operands.
  std::shared_ptr<RowMethod> method;
  RowFlops flops;
  int read_whole = -1;           // The operand of which every element must be read.
  bool gathers_columns = false;  // The first pass needs them too.
  bool can_add = false;          // The results of a row's parts add up to the row's.
  // The operand that picks, and what its numbers mean.
  int target = -1;
  int64_t classes = 0, ignore_index = 0;
};

class RowWork {
 public:
  enum Use { kRead = 1, kWritten = 2, kUpdated = 3 };

  RowWork(const Call& own_call, const Settings& own_settings)
      : call(own_call), settings(own_settings) {}

  // Starts a job in a new phase. A row is the elements along the axes in `mask`. The walk along it
  // follows the memory of `lead`, which broadcasts to `shape`.
  RowJob& Begin(std::string name, const TensorView& lead, const Shape& shape, uint32_t mask);
  RowJob& Begin(std::string name, const TensorView& x, uint32_t mask) {
    return Begin(std::move(name), x, x.shape(), mask);
  }
  // For a job whose tensors are not the call's.
  RowJob& Begin(std::string name, int64_t rows, int64_t length, bool across);
  RowJob& job() { return jobs.back(); }

  // These add an operand to the last job, and return its number; or -1 for a null view.
  int Add(RowOperand::Kind kind, const TensorView* view, Use use = kRead, int64_t rows_each = 1);
  int Add(RowOperand::Kind kind, int tensor, Use use = kRead, int64_t rows_each = 1);
  // A number for each place on axis 1, which every row with that place reads.
  int AddByChannel(const TensorView* view);
  int AddTarget(const Labels& labels);

  // These add a tensor: one of the call's with its elements in row-major order, and so many
  // float64 of workspace. The first gives -1 for a null view.
  int Flat(const TensorView* view, Use use);
  int Workspace(std::string name, int64_t count);
  int Argument(const TensorView& view, std::vector<GlobalAxis> axes, Use use);

  // Each sum has `count` terms for each of `rows` results, and these lie fastest.
  struct Sum {
    int terms;  // A tensor, or -1 if the count is 0.
    int out;    // A tensor, or -1.
  };
  // Adds a job. With `divides`, the last sum divides the others, and so does `divisor`.
  void AddSums(std::string name, int64_t rows, int64_t count, const std::vector<Sum>& sums,
               bool divides = false, double divisor = 1);

  const Call& call;
  const Settings& settings;
  GlobalTensors tensors;
  std::vector<RowJob> jobs;
  std::function<void()> check;  // Refuses bad data, before anything is written.

 private:
  GlobalAxis Along(const TensorView& view, const std::vector<int>& axes) const;

  Shape shape_;
  std::vector<int> row_axes_, element_axes_;  // The fastest first.
};

}  // namespace opsnn::sim
