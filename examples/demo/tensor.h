// Device memory and views of it, with the descriptor that aclnn calls take.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "acl/acl.h"
#include "aclnn/acl_meta.h"

namespace opsnn::demo {

using Shape = std::vector<int64_t>;

// Throws std::runtime_error with the library's message unless the status is success.
void Check(int status);

std::shared_ptr<void> AllocateOnDevice(size_t bytes);

// Copies share the memory. No view moves any data.
class Tensor {
 public:
  // Dense, and not initialised. The dtype is ACL_FLOAT or ACL_INT64.
  explicit Tensor(const Shape& shape, aclDataType dtype = ACL_FLOAT);

  Tensor Reshaped(const Shape& shape) const;  // Of a dense tensor.
  Tensor Transposed(int a, int b) const;
  Tensor Selected(int axis, int64_t index) const;

  const Shape& shape() const { return shape_; }
  int64_t size() const;

  // These are for dense tensors, and wait for no stream.
  void Upload(const void* from) const;
  void Download(void* to) const;

  // Valid for as long as this tensor is.
  operator aclTensor*() const { return descriptor_.get(); }
  // For a list, which destroys its members.
  aclTensor* NewDescriptor() const;

 private:
  void Describe();

  Shape shape_;
  Shape strides_;
  int64_t offset_ = 0;
  aclDataType dtype_;
  std::shared_ptr<void> memory_;
  int64_t capacity_;
  std::shared_ptr<aclTensor> descriptor_;
};

// An argument that is destroyed with this object. A call copies what it needs in its first phase.
template <class Descriptor, auto kDestroy>
class Argument {
 public:
  explicit Argument(Descriptor* created) : descriptor_(created, kDestroy) {
    Check(created == nullptr);
  }
  operator Descriptor*() const { return descriptor_.get(); }

 private:
  std::shared_ptr<Descriptor> descriptor_;
};

using Scalar = Argument<aclScalar, aclDestroyScalar>;
using IntArray = Argument<aclIntArray, aclDestroyIntArray>;
using BoolArray = Argument<aclBoolArray, aclDestroyBoolArray>;
using TensorList = Argument<aclTensorList, aclDestroyTensorList>;

TensorList List(std::span<const Tensor> tensors);
Scalar Number(double value);
Scalar WholeNumber(int64_t value);
IntArray Ints(const Shape& values);
BoolArray Flags(std::initializer_list<bool> values);

}  // namespace opsnn::demo
