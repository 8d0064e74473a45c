// Tensors in buffers of exactly the size that they need, so that ASan sees any stray byte.
#pragma once

#include <algorithm>
#include <cstring>

#include "support/launch.h"
#include "support/number.h"

namespace opsnn::test {

struct PastALine {
  size_t bytes;
};

// A view of host memory of its own, which starts `skew` bytes into the allocation.
class Host {
 public:
  Host(aclDataType dtype, const Dims& shape, Dims strides = {}, size_t skew = 0)
      : dtype_(dtype), size_(aclDataTypeSize(dtype)), skew_(skew) {
    if (strides.empty()) strides = DenseStrides(shape);
    int64_t reach = 1;
    const bool empty = std::count(shape.begin(), shape.end(), 0) > 0;
    for (size_t k = 0; k < shape.size() && !empty; ++k) reach += (shape[k] - 1) * strides[k];
    count_ = empty ? 0 : reach;
    bytes_ = Bytes(skew + count_ * size_, 0xa5);
    Describe(shape, strides);
  }

  // Dense, at a set distance from a cache line. Up to a line of the buffer is left over.
  Host(PastALine past, aclDataType dtype, const Dims& shape) : Host(dtype, shape, {}, kLine) {
    skew_ = (past.bytes - reinterpret_cast<uintptr_t>(bytes_.data())) % kLine;
    Describe(shape, DenseStrides(shape));
  }

  operator const aclTensor*() const { return tensor_.get(); }
  unsigned char* at(int64_t element) { return bytes_.data() + skew_ + element * size_; }

  // Any bits at all, signalling NaNs among them. They repeat after an odd number of bytes.
  void Scramble() {
    constexpr size_t kPeriod = 65521;
    uint32_t state = 1;
    for (size_t i = 0; i < std::min(kPeriod, bytes_.size()); ++i) {
      bytes_[i] = (state = state * 1664525 + 1013904223) >> 24;
    }
    for (size_t i = kPeriod; i < bytes_.size(); i += kPeriod) {
      std::memcpy(&bytes_[i], bytes_.data(), std::min(kPeriod, bytes_.size() - i));
    }
  }

  // Repeats `values` as often as needed.
  void Set(const Values& values) {
    const int64_t period = std::min<int64_t>(count_, std::ssize(values));
    for (int64_t i = 0; i < period; ++i) Store(at(i), values[i], dtype_);
    for (int64_t done = period; done < count_; done *= 2) {
      std::memcpy(at(done), at(0), std::min(done, count_ - done) * size_);
    }
  }

  double operator[](int64_t element) { return Load(at(element), dtype_); }

  Values Get() {
    Values values;
    for (int64_t i = 0; i < count_; ++i) values.push_back((*this)[i]);
    return values;
  }

  bool Holds(int64_t first, Host& other, int64_t other_first, int64_t count = 1) {
    return std::memcmp(at(first), other.at(other_first), count * size_) == 0;
  }

 private:
  static constexpr size_t kLine = 64;

  void Describe(const Dims& shape, const Dims& strides) {
    tensor_.reset(aclCreateTensor(shape.data(), shape.size(), dtype_, strides.data(), 0,
                                  ACL_FORMAT_ND, &count_, 1, at(0)),
                  aclDestroyTensor);
  }

  aclDataType dtype_;
  size_t size_;
  size_t skew_;
  int64_t count_;
  Bytes bytes_;
  Owned<aclTensor> tensor_;
};

}  // namespace opsnn::test
