// Operators called on lists of torch tensors.
#pragma once

#include <vector>

#include "library.h"
#include "optim_tensors.h"

namespace opsnn::python {

inline bool IsHalf(aclDataType dtype) { return dtype == ACL_BF16 || dtype == ACL_FLOAT16; }

inline bool IsFloat(aclDataType dtype) {
  return dtype == ACL_FLOAT || IsHalf(dtype) || dtype == ACL_DOUBLE;
}

// Applies a thread count, unless it is 0, to what is planned in a scope.
class ThreadLimit {
 public:
  explicit ThreadLimit(int32_t count) {
    Check(opsnnGetNumThreads(&previous_));
    if (count > 0) Check(opsnnSetNumThreads(count));
  }
  ~ThreadLimit() {
    int32_t by_default = 0;
    opsnnSetNumThreads(0);
    opsnnGetNumThreads(&by_default);
    if (previous_ != by_default) opsnnSetNumThreads(previous_);
  }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int32_t previous_ = 0;
};

inline Owned<aclTensor> DescribeNumber(aclDataType dtype, void* number) {
  return Describe({.data = number, .dtype = dtype, .rank = 0});
}

// Null if there are no members.
inline Owned<aclTensorList> ToList(std::vector<Owned<aclTensor>>& members) {
  if (members.empty()) return nullptr;
  std::vector<const aclTensor*> pointers;
  pointers.reserve(members.size());
  for (const Owned<aclTensor>& member : members) pointers.push_back(member.get());
  Owned<aclTensorList> list = Own(aclCreateTensorList(pointers.data(), pointers.size()));
  for (Owned<aclTensor>& member : members) static_cast<void>(member.release());
  return list;
}

void BindOptimLists(nanobind::module_& module);

}  // namespace opsnn::python
