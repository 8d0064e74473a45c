// An optimizer on synthetic data, called as a C program would. The demo and `opsnn bench c` time
// it.
#pragma once

#include <span>
#include <string_view>

#include "device.h"
#include "limits/limits.h"

namespace opsnn::bench {

using demo::Shape;

class Workload;

enum class Role { kWeight, kGradient, kState, kConstant, kResult };

// An operand with one value per element, drawn at first from [low, high].
struct Stream {
  Role role;
  double low, high;
};

struct Optimizer {
  const char* name;
  std::vector<Stream> streams;
  std::vector<double> scalars;  // Exact in every dtype.
  // Submits one step over all of the workload's tensors.
  void (*launch)(const Workload& workload);
  // One step of one element in float64, in place on its value in each stream.
  void (*reference)(std::span<double> values, int64_t steps_done);
};

// By the operator's name. "AdamApplyOneWithDecay_out" has separate outputs.
Optimizer FindOptimizer(std::string_view name);

// kSubnormal is what weights that get no gradient come to: zero gradients and subnormal state.
enum class Values { kOrdinary, kSubnormal };

class Workload {
 public:
  // Every tensor is an aclrtMalloc of its own, filled with ordinary values. The device is cpu or
  // sim, whose memory the host may touch.
  Workload(std::string_view optimizer, aclDataType dtype, const std::vector<Shape>& shapes,
           const char* device = "cpu");

  void Fill(Values values);
  // Each step is both phases over every tensor, and a synchronisation.
  void Step(int count = 1);
  // A step that throws std::runtime_error unless samples of every tensor agree with float64.
  void CheckedStep();
  // The bare loop over this workload's own buffers.
  limits::MemoryLimit MemoryLimit() const;

  // The rest is for Optimizer::launch. No optimizer needs a workspace on these devices.
  template <class Plan, class Run, class... Arguments>
  void Launch(Plan plan, Run run, Arguments... arguments) const {
    uint64_t workspace_size = 0;
    aclOpExecutor* executor = nullptr;
    demo::Check(plan(arguments..., &workspace_size, &executor));
    demo::Check(run(nullptr, 0, executor, device_.stream()));
  }
  struct List {
    List(const std::vector<Shape>& shapes, aclDataType dtype, const std::vector<void*>& data);
    std::vector<const aclTensor*> members;
    std::shared_ptr<aclTensorList> whole;
  };
  size_t tensor_count() const { return segments_.size(); }
  const List& stream(size_t index) const { return streams_[index]; }
  const aclTensorList* steps() const { return steps_.whole.get(); }
  const aclScalar* scalar(size_t index) const { return scalars_[index].get(); }
  const aclTensor* scalar_tensor(size_t index) const { return scalar_tensors_[index].get(); }

 private:
  std::vector<double> ValuesAt(size_t tensor, size_t element) const;

  demo::Device device_;
  Optimizer optimizer_;
  aclDataType dtype_;
  size_t element_size_;
  std::vector<demo::Buffer> memory_;
  std::vector<limits::Segment> segments_;
  std::vector<List> streams_;
  int64_t steps_done_ = 0;
  List steps_;  // FusedAdam only reads them, so all members are steps_done_.
  std::vector<std::shared_ptr<aclScalar>> scalars_;
  std::vector<std::shared_ptr<aclTensor>> scalar_tensors_;
};

}  // namespace opsnn::bench
