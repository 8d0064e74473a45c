// Calling the C API from the extension: statuses become exceptions, and descriptors get owners.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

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

// The list takes its members over.
template <class Member, class List = aclTensorList>
Owned<List> ToList(std::vector<Owned<Member>>& members,
                   List* (*create)(const Member* const*, uint64_t) = aclCreateTensorList) {
  std::vector<Member*> pointers(members.size());
  for (size_t i = 0; i < members.size(); ++i) pointers[i] = members[i].get();
  auto list = Own(create(pointers.data(), pointers.size()));
  for (Owned<Member>& member : members) static_cast<void>(member.release());
  return list;
}

// Owns the descriptors of one call.
class Descriptors {
 public:
  template <class Descriptor>
  const Descriptor* Keep(Owned<Descriptor> descriptor) {
    return static_cast<const Descriptor*>(kept_.emplace_back(std::move(descriptor)).get());
  }

 private:
  std::vector<std::shared_ptr<const void>> kept_;
};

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

struct Workspace {
  std::unique_ptr<std::byte[]> memory;
  uint64_t bytes = 0;
};
inline thread_local Workspace kept_workspace;

// Calls run(workspace). A thread keeps that between calls, unless it is large, to spare them page
// faults.
template <class Run>
void WithWorkspace(uint64_t bytes, const Run& run) {
  constexpr uint64_t kMostKeptBytes = 64 << 20;
  Workspace block;
  if (bytes > 0 && (block = std::exchange(kept_workspace, {})).bytes < bytes) {
    block = {};
    block = {std::unique_ptr<std::byte[]>(new std::byte[bytes]), bytes};
  }
  run(block.memory.get());
  if (bytes > 0 && bytes <= kMostKeptBytes) kept_workspace = std::move(block);
}

// Phase 2 on the default stream, then a wait for it. Needs no GIL.
inline void RunPlanned(Planned& planned) {
  WithWorkspace(planned.workspace_bytes, [&](void* workspace) {
    auto* executor = planned.repeatable ? planned.executor.get() : planned.executor.release();
    Check(opsnnRun(workspace, planned.workspace_bytes, executor, nullptr));
    Check(aclrtSynchronizeStream(nullptr));
  });
}

}  // namespace opsnn::python
