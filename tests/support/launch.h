// Both phases of any operator, through its own entry points, on arguments that are plain values.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "acl/acl.h"
#include "support/tensor.h"

namespace opsnn::test {

testing::AssertionResult Succeeded(aclnnStatus status);
#define EXPECT_OK(status) EXPECT_TRUE(::opsnn::test::Succeeded(status))
#define ASSERT_OK(status) ASSERT_TRUE(::opsnn::test::Succeeded(status))

// A handle and its destroyer. It converts to the pointer that the C API takes.
template <class T>
struct Owned : std::shared_ptr<T> {
  using std::shared_ptr<T>::shared_ptr;
  operator T*() const { return this->get(); }
};

// Making and destroying these must succeed.
Owned<void> NewStream();
Owned<void> NewEvent();
Owned<void> Capture(aclrtStream stream, const std::function<void()>& work,
                    aclmdlRICaptureMode mode = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL);

template <class T>
Owned<aclScalar> Scalar(T value, aclDataType dtype) {
  return {aclCreateScalar(&value, dtype), aclDestroyScalar};
}
inline Owned<aclScalar> Scalar(double value) { return Scalar(value, ACL_DOUBLE); }

// The list takes over its members.
Owned<aclTensorList> ListOf(const std::vector<const aclTensor*>& members);

// What the C API takes for an argument.
Owned<aclTensor> Pass(const Tensor& tensor);
Owned<aclTensorList> Pass(const std::vector<Tensor>& tensors);
Owned<aclIntArray> Pass(const Dims& values);
Owned<aclBoolArray> Pass(const std::array<bool, 3>& flags);
template <class T>
const T& Pass(const T& value) {
  return value;
}

using Runner = aclnnStatus (*)(void*, uint64_t, aclOpExecutor*, aclrtStream);

// Making one is phase 1, and its descriptors are gone when that is over.
class Launch {
 public:
  template <class Planner, class... Arguments>
  Launch(Planner plan, Runner run, const Arguments&... arguments)
      : status(plan(Pass(arguments)..., &workspace_size, &executor)), run_(run) {
    AllocateWorkspace();
  }
  ~Launch() { aclDestroyAclOpExecutor(executor); }
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;

  std::string Explanation() const;

  // Each returns the first failure, phase 1's included.
  aclnnStatus Submit(aclrtStream stream = nullptr);
  aclnnStatus Run();  // Also waits.

  uint64_t workspace_size = 0;
  aclOpExecutor* executor = nullptr;
  aclnnStatus status;
  // On the host it is exactly as large as asked for, so that ASan sees any stray byte.
  std::optional<Buffer> workspace;

 protected:
  bool repeatable_ = false;

 private:
  void AllocateWorkspace();

  Runner run_;
  Bytes host_memory_;
};

#define LAUNCH(name, ...) Launch(&name##GetWorkspaceSize, &name, __VA_ARGS__)
#define CALL(name, ...) LAUNCH(name, __VA_ARGS__).Run()
#define RUN(name, ...) ASSERT_OK(CALL(name, __VA_ARGS__))

}  // namespace opsnn::test
