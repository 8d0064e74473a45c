#include "workload/client.h"

#include <functional>
#include <numeric>
#include <stdexcept>

#include "opsnn/opsnn.h"

namespace opsnn::bench {

int64_t ElementCount(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

void Check(int status) {
  if (status != ACL_SUCCESS) throw std::runtime_error(aclGetRecentErrMsg());
}

Runtime::Runtime(const char* device) {
  Check(count_++ == 0 ? aclInit(nullptr) : aclrtGetCurrentContext(&previous_));
  Check(opsnnCreateContext(&context_, device));
  Check(aclrtCreateStream(&stream_));
}

Runtime::~Runtime() {
  aclrtDestroyStream(stream_);
  aclrtDestroyContext(context_);
  --count_ == 0 ? aclFinalize() : aclrtSetCurrentContext(previous_);
}

int Runtime::threads() const {
  int32_t count = 0;
  Check(opsnnGetNumThreads(&count));
  return count;
}

std::string Runtime::Describe() const {
  const char* isa = nullptr;
  Check(opsnnGetIsa(&isa));
  return isa + (" kernels, " + std::to_string(threads())) +
         (threads() == 1 ? " thread" : " threads");
}

Owned<void> Allocate(size_t bytes) {
  void* memory = nullptr;
  Check(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  return Owned<void>(memory);
}

TensorList::TensorList(const std::vector<Shape>& shapes, aclDataType dtype,
                       const std::vector<void*>& data) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    members_.push_back(aclCreateTensor(shapes[i].data(), shapes[i].size(), dtype, nullptr, 0,
                                       ACL_FORMAT_ND, nullptr, 0, data[i]));
  }
  list_.reset(aclCreateTensorList(members_.data(), members_.size()));
  if (list_ == nullptr) throw std::runtime_error(aclGetRecentErrMsg());
}

StepCounter::StepCounter(size_t tensors)
    : count_(std::make_unique<int64_t>(0)),
      list_(std::vector(tensors, Shape{1}), ACL_INT64, std::vector<void*>(tensors, count_.get())) {}

}  // namespace opsnn::bench
