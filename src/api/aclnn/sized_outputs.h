// Tells a client the true shapes of outputs whose size depends on data, in their own descriptors.
#pragma once

#include <span>
#include <vector>

#include "backend/device.h"
#include "opsnn/opsnn.h"

namespace opsnn {

class SizedOutputs {
 public:
  // Notes the descriptors that phase 1 was given.
  void Bind(const Call& call, std::span<const opsnnArgument> arguments);
  // A setter has named this descriptor for one of the call's tensors, which may be any.
  void Rebind(const Call& call, const TensorView& tensor, const aclTensor* descriptor);

  bool empty() const { return outputs_.empty(); }
  [[noreturn]] void RefuseCapture(const Call& call) const;
  // After the task has run. Passes over a descriptor that has been destroyed.
  void Describe(const Call& call, const Task& task) const;

 private:
  struct Output {
    int param;
    const aclTensor* descriptor;
  };
  std::vector<Output> outputs_;
};

}  // namespace opsnn
