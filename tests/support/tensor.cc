#include "support/tensor.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "acl/acl.h"
#include "support/number.h"

namespace opsnn::test {
namespace {

// Wider than the widest vector step.
constexpr size_t kGuardBytes = 256;
constexpr int kFiller = 0xA5;

}  // namespace

void Require(aclError status) {
  if (status != ACL_SUCCESS) throw std::runtime_error(aclGetRecentErrMsg());
}

int64_t ElementCount(const Dims& shape) {
  int64_t count = 1;
  for (int64_t extent : shape) count *= extent;
  return count;
}

Dims DenseStrides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (size_t k = shape.size(); k > 1; --k) strides[k - 2] = strides[k - 1] * shape[k - 1];
  return strides;
}

Dims StridesAlong(const Dims& shape, size_t axis) {
  Dims moved = shape;
  std::rotate(moved.begin() + axis, moved.begin() + axis + 1, moved.end());
  Dims strides = DenseStrides(moved);
  std::rotate(strides.begin() + axis, strides.end() - 1, strides.end());
  return strides;
}

Buffer::Buffer(size_t size) : guard_(kGuardBytes), total_(size + 2 * kGuardBytes) {
  Require(aclrtMalloc(&start_, total_, ACL_MEM_MALLOC_HUGE_FIRST));
  Require(aclrtMemset(start_, total_, kFiller, total_));
}

Buffer::Buffer(void* borrowed, size_t size) : guard_(0), total_(size), start_(borrowed) {}

Buffer::~Buffer() {
  if (guard_ != 0) aclrtFree(start_);
}

Bytes Buffer::Download() const {
  Bytes bytes(total_);
  Require(aclrtMemcpy(bytes.data(), total_, start_, total_, ACL_MEMCPY_DEVICE_TO_HOST));
  return bytes;
}

void Buffer::Upload(const Bytes& bytes) {
  Require(aclrtMemcpy(start_, total_, bytes.data(), bytes.size(), ACL_MEMCPY_HOST_TO_DEVICE));
}

Dims Layout::Positions() const {
  const Dims steps = strides.empty() ? DenseStrides(shape) : strides;
  Dims positions = {offset};
  for (size_t k = 0; k < shape.size(); ++k) {
    Dims finer;
    finer.reserve(positions.size() * shape[k]);
    for (int64_t start : positions) {
      for (int64_t i = 0; i < shape[k]; ++i) finer.push_back(start + i * steps[k]);
    }
    positions = std::move(finer);
  }
  return positions;
}

Tensor Tensor::Allocate(aclDataType dtype, const Layout& layout) {
  int64_t end = 0;
  for (int64_t position : layout.Positions()) end = std::max(end, position + 1);
  return {std::make_shared<Buffer>(end * aclDataTypeSize(dtype)), dtype, layout};
}

Tensor Tensor::Of(aclDataType dtype, const Dims& shape, const Values& values) {
  Tensor tensor = Allocate(dtype, {shape});
  tensor.Write(values);
  return tensor;
}

std::vector<size_t> Tensor::ByteOffsets() const {
  const size_t size = aclDataTypeSize(dtype);
  const Dims positions = layout.Positions();
  std::vector<size_t> offsets(positions.begin(), positions.end());
  for (size_t& offset : offsets) offset = buffer->guard() + offset * size;
  return offsets;
}

Tensor Tensor::At(void* data, aclDataType dtype, const Layout& layout) {
  return {std::make_shared<Buffer>(data, 0), dtype, layout};
}

Values Tensor::Read() const {
  const Bytes bytes = buffer->Download();
  Values values;
  for (size_t offset : ByteOffsets()) values.push_back(Load(&bytes[offset], dtype));
  return values;
}

void Tensor::Write(const Values& values) const {
  const size_t size = aclDataTypeSize(dtype);
  std::vector<uint64_t> bits(values.size());
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = Encode(values[i], dtype);
  Bytes bytes = buffer->Download();
  size_t next = 0;
  for (size_t offset : ByteOffsets()) {
    std::memcpy(&bytes[offset], &bits[next], size);
    if (++next == bits.size()) next = 0;
  }
  buffer->Upload(bytes);
}

void* Tensor::data() const { return buffer ? buffer->data() : nullptr; }

aclTensor* Tensor::Describe(void* address) const {
  aclTensor* tensor = aclCreateTensor(layout.shape.data(), layout.shape.size(), dtype,
                                      layout.strides.empty() ? nullptr : layout.strides.data(),
                                      layout.offset, format, nullptr, 0, address);
  if (tensor == nullptr) throw std::runtime_error(aclGetRecentErrMsg());
  return tensor;
}

}  // namespace opsnn::test
