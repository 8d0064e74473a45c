// The runtime's C API, with owners and exceptions.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "acl/acl.h"
#include "opsnn/opsnn.h"

namespace opsnn::demo {

using Shape = std::vector<int64_t>;

inline int64_t ElementCount(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

// Throws std::runtime_error with the library's message unless the status is success.
inline void Check(int status) {
  if (status != ACL_SUCCESS) throw std::runtime_error(aclGetRecentErrMsg());
}

inline int Threads() {
  int32_t count = 0;
  Check(opsnnGetNumThreads(&count));
  return count;
}

// A dense descriptor, which the caller destroys.
inline aclTensor* Describe(const Shape& shape, aclDataType dtype, void* data) {
  aclTensor* made = aclCreateTensor(shape.data(), shape.size(), dtype, nullptr, 0, ACL_FORMAT_ND,
                                    nullptr, 0, data);
  Check(made == nullptr);
  return made;
}

// A context with one stream. It is the current context from its creation on.
class Device {
 public:
  explicit Device(const char* name = "cpu") {
    Check(opsnnCreateContext(&context_, name));
    Check(aclrtCreateStream(&stream_));
  }
  ~Device() {
    aclrtDestroyStream(stream_);
    aclrtDestroyContext(context_);
  }
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  void MakeCurrent() const { Check(aclrtSetCurrentContext(context_)); }
  void Synchronize() const { Check(aclrtSynchronizeStream(stream_)); }
  aclrtStream stream() const { return stream_; }

 private:
  aclrtContext context_ = nullptr;
  aclrtStream stream_ = nullptr;
};

// Memory of the current device. Copies share it, and no function here waits for a stream.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t bytes) : bytes_(bytes) {
    void* memory = nullptr;
    Check(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    memory_.reset(memory, aclrtFree);
  }

  void* data() const { return memory_.get(); }
  size_t bytes() const { return bytes_; }

  void Clear() const { Check(aclrtMemset(data(), bytes_, 0, bytes_)); }
  void Upload(const void* from) const {
    Check(aclrtMemcpy(data(), bytes_, from, bytes_, ACL_MEMCPY_HOST_TO_DEVICE));
  }
  std::vector<float> Download(size_t first, size_t count) const {
    std::vector<float> values(count);
    Check(aclrtMemcpy(values.data(), count * sizeof(float), static_cast<float*>(data()) + first,
                      count * sizeof(float), ACL_MEMCPY_DEVICE_TO_HOST));
    return values;
  }

 private:
  std::shared_ptr<void> memory_;
  size_t bytes_ = 0;
};

}  // namespace opsnn::demo
