#include "tensor.h"

#include <functional>
#include <numeric>
#include <stdexcept>

namespace opsnn::demo {
namespace {

size_t SizeOf(aclDataType dtype) { return dtype == ACL_INT64 ? sizeof(int64_t) : sizeof(float); }

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

}  // namespace

void Check(int status) {
  if (status != ACL_SUCCESS) throw std::runtime_error(aclGetRecentErrMsg());
}

std::shared_ptr<void> AllocateOnDevice(size_t bytes) {
  void* memory = nullptr;
  Check(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  return {memory, aclrtFree};
}

Tensor::Tensor(const Shape& shape, aclDataType dtype)
    : shape_(shape),
      strides_(DenseStrides(shape)),
      dtype_(dtype),
      memory_(AllocateOnDevice(size() * SizeOf(dtype))),
      capacity_(size()) {
  Describe();
}

Tensor Tensor::Reshaped(const Shape& shape) const {
  Tensor view = *this;
  view.shape_ = shape;
  view.strides_ = DenseStrides(shape);
  view.Describe();
  return view;
}

Tensor Tensor::Transposed(int a, int b) const {
  Tensor view = *this;
  std::swap(view.shape_[a], view.shape_[b]);
  std::swap(view.strides_[a], view.strides_[b]);
  view.Describe();
  return view;
}

Tensor Tensor::Selected(int axis, int64_t index) const {
  Tensor view = *this;
  view.offset_ += index * strides_[axis];
  view.shape_.erase(view.shape_.begin() + axis);
  view.strides_.erase(view.strides_.begin() + axis);
  view.Describe();
  return view;
}

int64_t Tensor::size() const {
  return std::accumulate(shape_.begin(), shape_.end(), int64_t{1}, std::multiplies());
}

void Tensor::Upload(const void* from) const {
  const size_t bytes = size() * SizeOf(dtype_);
  char* const start = static_cast<char*>(memory_.get()) + offset_ * SizeOf(dtype_);
  Check(aclrtMemcpy(start, bytes, from, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
}

void Tensor::Download(void* to) const {
  const size_t bytes = size() * SizeOf(dtype_);
  const char* const start = static_cast<char*>(memory_.get()) + offset_ * SizeOf(dtype_);
  Check(aclrtMemcpy(to, bytes, start, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
}

aclTensor* Tensor::NewDescriptor() const {
  aclTensor* created = aclCreateTensor(shape_.data(), shape_.size(), dtype_, strides_.data(),
                                       offset_, ACL_FORMAT_ND, &capacity_, 1, memory_.get());
  Check(created == nullptr);
  return created;
}

void Tensor::Describe() { descriptor_.reset(NewDescriptor(), aclDestroyTensor); }

TensorList List(std::span<const Tensor> tensors) {
  std::vector<aclTensor*> members;
  for (const Tensor& tensor : tensors) members.push_back(tensor.NewDescriptor());
  return TensorList(aclCreateTensorList(members.data(), members.size()));
}

Scalar Number(double value) { return Scalar(aclCreateScalar(&value, ACL_DOUBLE)); }

Scalar WholeNumber(int64_t value) { return Scalar(aclCreateScalar(&value, ACL_INT64)); }

IntArray Ints(const Shape& values) {
  return IntArray(aclCreateIntArray(values.data(), values.size()));
}

BoolArray Flags(std::initializer_list<bool> values) {
  return BoolArray(aclCreateBoolArray(values.begin(), values.size()));
}

}  // namespace opsnn::demo
