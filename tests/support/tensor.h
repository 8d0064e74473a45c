// Test data: guarded device memory, and strided views of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "aclnn/acl_meta.h"

namespace opsnn::test {

using Bytes = std::vector<unsigned char>;
using Dims = std::vector<int64_t>;
using Values = std::vector<double>;

// Throws the error text unless the status is success.
void Require(aclError status);

int64_t ElementCount(const Dims& shape);
Dims DenseStrides(const Dims& shape);
Dims StridesAlong(const Dims& shape, size_t axis);  // Dense, with `axis` the fastest.

// Device memory with guard bytes on both sides, or a borrowed range of host memory.
class Buffer {
 public:
  explicit Buffer(size_t size);
  Buffer(void* borrowed, size_t size);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  void* data() const { return static_cast<char*>(start_) + guard_; }
  size_t guard() const { return guard_; }

  // Both include the guards.
  Bytes Download() const;
  void Upload(const Bytes& bytes);

 private:
  size_t guard_;
  size_t total_;
  void* start_ = nullptr;
};

struct Layout {
  Dims shape;
  Dims strides;  // Empty for dense row-major.
  int64_t offset = 0;

  // The position of each element in the buffer, in row-major order.
  Dims Positions() const;
};

// A view. Copies share the buffer.
struct Tensor {
  static Tensor Allocate(aclDataType dtype, const Layout& layout);
  static Tensor Of(aclDataType dtype, const Dims& shape, const Values& values);
  // The caller's own memory, which it reads and writes itself.
  static Tensor At(void* data, aclDataType dtype, const Layout& layout);

  Values Read() const;
  void Write(const Values& values) const;  // Repeats `values` as often as needed.

  // Where each element starts in the result of Buffer::Download.
  std::vector<size_t> ByteOffsets() const;

  void* data() const;
  aclTensor* Describe(void* address) const;

  std::shared_ptr<Buffer> buffer;  // Null gives a null address.
  aclDataType dtype = ACL_FLOAT;
  Layout layout;
  aclFormat format = ACL_FORMAT_ND;
};

}  // namespace opsnn::test
