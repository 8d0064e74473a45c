// One optimizer with synthetic data for a list of shapes: steps it, checks it, and times it against
// the memory limit.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "limits/limits.h"
#include "workload/client.h"
#include "workload/optimizers.h"

namespace opsnn::bench {

const char* DtypeName(aclDataType dtype);

// kSubnormal is what weights that get no gradient come to: zero gradients and subnormal state.
enum class Values { kOrdinary, kSubnormal };

class Workload {
 public:
  // Every tensor is an aclrtMalloc of its own, filled with ordinary values.
  Workload(const Runtime& runtime, const Optimizer& optimizer, aclDataType dtype,
           const std::vector<Shape>& shapes);

  void Fill(Values values);

  // Both phases over every tensor, and a synchronisation.
  void Step();

  // A step that throws std::runtime_error unless samples of every tensor agree with float64.
  void CheckedStep();

  // The bare loop over this workload's own buffers.
  limits::MemoryLimit MemoryLimit() const;

  // What Optimizer::launch passes to the operator.
  const Runtime& runtime() const { return runtime_; }
  size_t tensor_count() const { return segments_.size(); }
  const TensorList& stream(size_t index) const { return streams_[index]; }
  const StepCounter& steps() const { return steps_; }
  const aclScalar* scalar(size_t index) const { return scalars_[index].get(); }
  const TensorList& scalar_tensors() const { return *scalar_tensors_; }

 private:
  std::vector<double> ValuesAt(size_t tensor, size_t element) const;

  const Runtime& runtime_;
  const Optimizer& optimizer_;
  aclDataType dtype_;
  size_t element_size_;
  std::vector<Owned<void>> memory_;
  std::vector<limits::Segment> segments_;
  std::vector<TensorList> streams_;
  StepCounter steps_;
  std::vector<Owned<aclScalar>> scalars_;
  std::optional<TensorList> scalar_tensors_;
};

struct Throughput {
  double seconds;        // of the operator's fastest step
  double limit_seconds;  // of the bare loop's fastest pass
  double bytes;          // that either moves
  std::string limit_variant;

  double share() const { return limit_seconds / seconds; }
};

// Alternates the operator with the bare loop, checking its results before and after.
Throughput MeasureThroughput(Workload& workload, int rounds);

}  // namespace opsnn::bench
