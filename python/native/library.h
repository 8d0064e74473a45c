// Calling the C API from the extension: statuses become exceptions, and descriptors get owners.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>

#include "acl/acl.h"
#include "opsnn/opsnn.h"

namespace opsnn::python {

// Throws the calling thread's last failure, which Python sees as ValueError if the input was at
// fault and as RuntimeError otherwise. Takes an aclnnStatus or an aclError, and needs no GIL.
inline void Check(int status) {
  if (status == ACLNN_SUCCESS) return;
  if (status == ACLNN_ERR_PARAM_NULLPTR || status == ACLNN_ERR_PARAM_INVALID ||
      status == ACL_ERROR_INVALID_PARAM) {
    throw std::invalid_argument(aclGetRecentErrMsg());
  }
  throw std::runtime_error(aclGetRecentErrMsg());
}

struct Destroy {
  void operator()(const aclTensor* tensor) const { aclDestroyTensor(tensor); }
  void operator()(const aclTensorList* list) const { aclDestroyTensorList(list); }
  void operator()(const aclScalar* scalar) const { aclDestroyScalar(scalar); }
  void operator()(const aclScalarList* list) const { aclDestroyScalarList(list); }
  void operator()(const aclIntArray* array) const { aclDestroyIntArray(array); }
  void operator()(const aclBoolArray* array) const { aclDestroyBoolArray(array); }
  void operator()(aclOpExecutor* executor) const { aclDestroyAclOpExecutor(executor); }
};

template <class Descriptor>
using Owned = std::unique_ptr<Descriptor, Destroy>;

// Takes the result of an aclCreate function.
template <class Descriptor>
Owned<Descriptor> Own(Descriptor* created) {
  if (created == nullptr) throw std::invalid_argument(aclGetRecentErrMsg());
  return Owned<Descriptor>(created);
}

inline Owned<aclTensor> CreateTensor(void* data, aclDataType dtype, std::span<const int64_t> shape,
                                     const int64_t* strides) {
  return Own(aclCreateTensor(shape.data(), shape.size(), dtype, strides, 0, ACL_FORMAT_ND, nullptr,
                             0, data));
}

inline aclrtContext CurrentContext() {
  aclrtContext context = nullptr;
  Check(aclrtGetCurrentContext(&context));
  return context;
}

inline int32_t ThreadCount() {
  int32_t count = 0;
  Check(opsnnGetNumThreads(&count));
  return count;
}

struct Planned {
  Owned<aclOpExecutor> executor;
  uint64_t workspace_bytes;
  bool repeatable = false;
};

inline Planned PlanOperator(const char* name, std::span<const opsnnArgument> arguments) {
  uint64_t bytes = 0;
  aclOpExecutor* executor = nullptr;
  Check(opsnnGetWorkspaceSize(name, arguments.data(), arguments.size(), &bytes, &executor));
  return {Owned<aclOpExecutor>(executor), bytes};
}

// A thread's workspace. It is kept between calls, unless it is large, to spare them page faults.
class Workspace {
 public:
  explicit Workspace(uint64_t bytes) : bytes_(bytes) {
    if (bytes == 0 || bytes <= Kept().bytes) return;
    Kept() = {};
    Kept() = {std::unique_ptr<std::byte[]>(new std::byte[bytes]), bytes};
  }
  ~Workspace() {
    if (bytes_ > kMostKeptBytes) Kept() = {};
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  void* data() const { return bytes_ > 0 ? Kept().memory.get() : nullptr; }

 private:
  static constexpr uint64_t kMostKeptBytes = 64 << 20;

  struct Block {
    std::unique_ptr<std::byte[]> memory;
    uint64_t bytes;
  };
  static Block& Kept() {
    thread_local Block block{};
    return block;
  }

  uint64_t bytes_;
};

// Phase 2 on the default stream, then a wait for it. Call it without the GIL.
inline void RunPlanned(Planned& planned) {
  const Workspace workspace(planned.workspace_bytes);
  aclOpExecutor* executor =
      planned.repeatable ? planned.executor.get() : planned.executor.release();
  Check(opsnnRun(workspace.data(), planned.workspace_bytes, executor, nullptr));
  Check(aclrtSynchronizeStream(nullptr));
}

}  // namespace opsnn::python
