// Operators called on lists of torch tensors.
#pragma once

#include "descriptors.h"
#include "torch_reader.h"

namespace opsnn::python {

// Applies a thread count, unless it is 0, to what is planned in a scope.
class ThreadLimit {
 public:
  explicit ThreadLimit(int32_t count) {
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
  int32_t previous_ = ThreadCount();
};

void BindOptimLists(nanobind::module_& module);

}  // namespace opsnn::python
