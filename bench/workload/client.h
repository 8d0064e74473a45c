// The aclnn C API with owners and exceptions, for the optimizers' benchmarks.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "acl/acl.h"
#include "aclnn/aclnn_base.h"

namespace opsnn::bench {

using Shape = std::vector<int64_t>;
int64_t ElementCount(const Shape& shape);

// Throws std::runtime_error with the library's message unless the status is success.
void Check(int status);

// The runtime and a stream on cpu or sim, where the host may touch tensor data directly.
class Runtime {
 public:
  explicit Runtime(const char* device = "cpu");
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  // Phase 1 plans for the current device, which is at first that of the newest Runtime.
  void MakeCurrent() const { Check(aclrtSetCurrentContext(context_)); }

  int threads() const;
  std::string Describe() const;  // such as "avx2 kernels, 8 threads"

  // Both phases of an operator. No optimizer needs a workspace on this device, and the second
  // phase would refuse to run without one that it had asked for.
  template <class Plan, class Run, class... Arguments>
  void Launch(Plan plan, Run run, Arguments... arguments) const {
    uint64_t workspace_size = 0;
    aclOpExecutor* executor = nullptr;
    Check(plan(arguments..., &workspace_size, &executor));
    Check(run(nullptr, 0, executor, stream_));
  }
  void Synchronize() const { Check(aclrtSynchronizeStream(stream_)); }

 private:
  static inline int count_ = 0;
  aclrtContext previous_ = nullptr;
  aclrtContext context_ = nullptr;
  aclrtStream stream_ = nullptr;
};

struct Release {
  void operator()(void* memory) const { aclrtFree(memory); }
  void operator()(aclScalar* scalar) const { aclDestroyScalar(scalar); }
  void operator()(aclTensorList* list) const { aclDestroyTensorList(list); }
};
template <class T>
using Owned = std::unique_ptr<T, Release>;

Owned<void> Allocate(size_t bytes);

// Dense descriptors over memory that belongs to someone else: tensor i is shapes[i] at data[i].
class TensorList {
 public:
  TensorList(const std::vector<Shape>& shapes, aclDataType dtype, const std::vector<void*>& data);

  const aclTensorList* get() const { return list_.get(); }
  const aclTensor* operator[](size_t index) const { return members_[index]; }

 private:
  std::vector<const aclTensor*> members_;
  Owned<aclTensorList> list_;
};

// FusedAdam's stateSteps. The operator only reads them, so all members share one counter.
class StepCounter {
 public:
  explicit StepCounter(size_t tensors);

  const aclTensorList* get() const { return list_.get(); }
  int64_t value() const { return *count_; }
  void Advance() { ++*count_; }

 private:
  std::unique_ptr<int64_t> count_;
  TensorList list_;
};

}  // namespace opsnn::bench
