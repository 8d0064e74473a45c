// Calls of any formula by name, with a workspace, on the current device.
#pragma once

#include <optional>

#include "sim/fixtures.h"

namespace opsnn::test {

// Runs each test with cuda as the current device.
class OnCuda : public testing::Test {
  const OnDevice device_{"cuda"};
};

// Those that list the kernel cuda_stream, with values that suit each one's definition.
const std::vector<Operator>& CudaFormulas();
const Operator& Formula(std::string_view name);

// A call of one of them, or of any operator, built from its arguments.
class Launch {
 public:
  explicit Launch(const Call& call);
  Launch(const char* name, const std::vector<opsnnArgument>& arguments);
  ~Launch();
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;

  // Each returns the first failure, phase 1's included. A launch can be submitted again.
  aclnnStatus Submit(aclrtStream stream = nullptr) const;
  aclnnStatus Run() const;

  std::optional<Buffer> workspace;

 private:
  void PlanByName(const char* name, const std::vector<opsnnArgument>& arguments);

  uint64_t workspace_size_ = 0;
  aclOpExecutor* executor_ = nullptr;
  aclnnStatus planned_ = ACLNN_SUCCESS;
};

// Owns the descriptors that it makes.
class Arguments {
 public:
  Arguments() = default;
  ~Arguments();
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  opsnnArgument operator()(const Tensor& tensor);
  opsnnArgument operator()(const std::vector<Tensor>& tensors);
  opsnnArgument operator()(double scalar);

 private:
  std::vector<opsnnArgument> made_;
};

}  // namespace opsnn::test
