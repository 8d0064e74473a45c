// Tensors that hold a number for each row or channel, read and written in double.
#pragma once

#include <bit>

#include "core/tensor.h"
#include "math/element.h"
#include "math/half.h"
#include "math/scalar.h"

namespace opsnn::rows {

// Evenly spaced elements, numbered in row-major order.
struct Series {
  int64_t first, step, count;
  int64_t operator[](int64_t i) const { return first + i * step; }
};

inline std::byte* AddressOf(const TensorView& tensor, int64_t element) {
  int64_t offset = element;
  if (!tensor.row_major) {
    offset = 0;
    for (int axis = tensor.rank - 1; axis > 0; element /= tensor.dims[axis--]) {
      offset += element % tensor.dims[axis] * tensor.strides[axis];
    }
    offset += element * tensor.strides[0];
  }
  return tensor.data() + offset * SizeOf(tensor.dtype);
}

// LoadElement and StoreElement, without a call for the usual dtypes.
inline double LoadNumber(DType dtype, const std::byte* from) {
  if (dtype == kFloat32) return LoadUnaligned<float>(from);
  if (dtype != kBfloat16) return LoadElement(dtype, from);
  return std::bit_cast<float>(uint32_t{LoadUnaligned<uint16_t>(from)} << 16);
}

inline void StoreNumber(DType dtype, std::byte* to, double value) {
  if (dtype == kFloat32) return StoreUnaligned(to, static_cast<float>(value));
  if (dtype != kBfloat16) return StoreElement(dtype, to, value);
  StoreUnaligned(to,
                 static_cast<uint16_t>(RoundToBfloat16(Scalar<float>(OddFloat(value))).raw >> 16));
}

// A null tensor reads as `absent`, and takes no writes.
inline double Read(const TensorView* tensor, int64_t element, double absent = 0) {
  return tensor != nullptr ? LoadNumber(tensor->dtype, AddressOf(*tensor, element)) : absent;
}

inline void Write(const TensorView* tensor, int64_t element, double value) {
  if (tensor != nullptr) StoreNumber(tensor->dtype, AddressOf(*tensor, element), value);
}

inline void Read(const TensorView* tensor, Series at, double* values, double absent = 0) {
  if (tensor == nullptr) {
    std::fill_n(values, at.count, absent);
  } else if (tensor->row_major && tensor->dtype == kFloat32) {
    const std::byte* data = tensor->data();
    for (int64_t i = 0; i < at.count; ++i) values[i] = LoadNumber(kFloat32, data + 4 * at[i]);
  } else if (tensor->row_major) {
    const std::byte* data = tensor->data();
    const DType dtype = tensor->dtype;
    for (int64_t i = 0; i < at.count; ++i)
      values[i] = LoadNumber(dtype, data + SizeOf(dtype) * at[i]);
  } else {
    for (int64_t i = 0; i < at.count; ++i) values[i] = Read(tensor, at[i]);
  }
}

inline void Write(const TensorView* tensor, Series at, const double* values) {
  if (tensor == nullptr) return;
  if (tensor->row_major && tensor->dtype == kFloat32) {
    std::byte* data = tensor->data();
    for (int64_t i = 0; i < at.count; ++i) StoreNumber(kFloat32, data + 4 * at[i], values[i]);
  } else {
    for (int64_t i = 0; i < at.count; ++i) Write(tensor, at[i], values[i]);
  }
}

inline void Fill(const TensorView* tensor, double value) {
  for (int64_t i = 0; tensor != nullptr && i < tensor->size; ++i) Write(tensor, i, value);
}

}  // namespace opsnn::rows
