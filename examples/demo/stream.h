// A stream and its workspace: all it takes to run any aclnn operator.
#pragma once

#include "tensor.h"

// ACLNN(stream, Add, x, y, alpha, out) runs both phases of aclnnAdd.
#define ACLNN(stream, name, ...) \
  (stream).Run(aclnn##name##GetWorkspaceSize, aclnn##name, __VA_ARGS__)

namespace opsnn::demo {

class Stream {
 public:
  Stream() { Check(aclrtCreateStream(&stream_)); }
  ~Stream() { aclrtDestroyStream(stream_); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  template <class Plan, class Launch, class... Arguments>
  void Run(Plan plan, Launch launch, const Arguments&... arguments) {
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    Check(plan(arguments..., &bytes, &executor));
    // Calls on a stream run in order, so one workspace serves them all.
    if (bytes > workspace_bytes_) {
      Synchronize();
      workspace_ = AllocateOnDevice(bytes);
      workspace_bytes_ = bytes;
    }
    Check(launch(workspace_.get(), bytes, executor, stream_));
  }

  void Synchronize() { Check(aclrtSynchronizeStream(stream_)); }

  // The one value of a float tensor, once the work before it is done.
  float Read(const Tensor& tensor) {
    float value = 0;
    Synchronize();
    tensor.Download(&value);
    return value;
  }

 private:
  aclrtStream stream_ = nullptr;
  std::shared_ptr<void> workspace_;
  uint64_t workspace_bytes_ = 0;
};

}  // namespace opsnn::demo
