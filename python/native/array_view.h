// The memory of an array of any library, and the dtypes that the libraries share.
#pragma once

#include <nanobind/ndarray.h>

#include <algorithm>
#include <string_view>

#include "library.h"
#include "objects.h"

namespace opsnn::python {

struct DType {
  aclDataType code;
  const char* name;  // In NumPy and in torch.
  nb::dlpack::dtype_code kind;
  int bits;
};

inline constexpr auto kDTypes = [] {
  using enum nb::dlpack::dtype_code;
  return std::to_array<DType>({
      {ACL_FLOAT, "float32", Float, 32},
      {ACL_BF16, "bfloat16", Bfloat, 16},
      {ACL_FLOAT16, "float16", Float, 16},
      {ACL_DOUBLE, "float64", Float, 64},
      {ACL_INT64, "int64", Int, 64},
      {ACL_INT32, "int32", Int, 32},
      {ACL_INT16, "int16", Int, 16},
      {ACL_INT8, "int8", Int, 8},
      {ACL_UINT8, "uint8", UInt, 8},
      {ACL_UINT16, "uint16", UInt, 16},
      {ACL_UINT32, "uint32", UInt, 32},
      {ACL_UINT64, "uint64", UInt, 64},
      {ACL_BOOL, "bool", Bool, 8},
      {ACL_COMPLEX64, "complex64", Complex, 64},
      {ACL_COMPLEX128, "complex128", Complex, 128},
      // By DLPack's numbers, which an older nanobind has no names for.
      {ACL_FLOAT8_E4M3FN, "float8_e4m3fn", nb::dlpack::dtype_code{10}, 8},
      {ACL_FLOAT8_E5M2, "float8_e5m2", nb::dlpack::dtype_code{12}, 8},
  });
}();
inline constexpr size_t kDTypeCodes = 64;  // Every code is less.

inline const DType& DTypeOf(aclDataType code) {
  const auto found = std::ranges::find(kDTypes, code, &DType::code);
  if (found == kDTypes.end()) throw std::invalid_argument("expected a dtype that arrays can have");
  return *found;
}

// ACL_DT_UNDEFINED if there is none.
inline aclDataType DTypeNamed(std::string_view name) {
  const auto found = std::ranges::find(kDTypes, name, &DType::name);
  return found != kDTypes.end() ? found->code : ACL_DT_UNDEFINED;
}

[[noreturn]] inline void RefuseDType(nb::handle given) {
  Refuse(PyExc_TypeError, "expected a dtype that opsnn knows, given {}", given);
}

inline bool IsHalf(aclDataType dtype) { return dtype == ACL_BF16 || dtype == ACL_FLOAT16; }
inline bool IsFloat(aclDataType dtype) {
  return dtype == ACL_FLOAT || IsHalf(dtype) || dtype == ACL_DOUBLE;
}
// NumPy has these from ml_dtypes.
inline bool IsForeignToNumpy(aclDataType dtype) {
  return dtype == ACL_BF16 || dtype == ACL_FLOAT8_E4M3FN || dtype == ACL_FLOAT8_E5M2;
}
inline bool IsComplex(aclDataType dtype) {
  return dtype == ACL_COMPLEX64 || dtype == ACL_COMPLEX128;
}

// By DLPack's numbers: plain memory, what CUDA or ROCm has pinned, and what CUDA manages.
constexpr bool IsHostMemory(int device_type) {
  namespace device = nb::device;
  return device_type == device::cpu::value || device_type == device::cuda_host::value ||
         device_type == device::rocm_host::value || device_type == device::cuda_managed::value;
}

// Keeps nothing alive.
struct ArrayView {
  static constexpr int kMaxRank = 8;

  void* data;
  aclDataType dtype;
  int rank;
  int64_t dims[kMaxRank];
  int64_t strides[kMaxRank];  // In elements.
  int device;                 // Its number among those of its kind.

  std::span<const int64_t> shape() const { return {dims, static_cast<size_t>(rank)}; }
  bool empty() const { return std::count(dims, dims + rank, 0) > 0; }

  bool operator==(const ArrayView& other) const {
    bool same = data == other.data && dtype == other.dtype && rank == other.rank;
    for (int axis = 0; same && axis < rank; ++axis) {
      same = dims[axis] == other.dims[axis] && strides[axis] == other.strides[axis];
    }
    return same;
  }
};

inline void CheckRank(int rank) {
  if (rank <= ArrayView::kMaxRank) return;
  Refuse(PyExc_ValueError, "expected a rank of at most {}, given rank {}", ArrayView::kMaxRank,
         rank);
}

// The rank must fit. A dtype that is not among kDTypes becomes ACL_DT_UNDEFINED.
inline void FromDLPack(const nb::dlpack::dltensor& tensor, ArrayView& view) {
  const auto found = std::ranges::find_if(kDTypes, [given = tensor.dtype](const DType& known) {
    return given.code == static_cast<uint8_t>(known.kind) && given.bits == known.bits;
  });
  view.dtype = found != kDTypes.end() && tensor.dtype.lanes == 1 ? found->code : ACL_DT_UNDEFINED;
  view.data = tensor.data ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  view.device = tensor.device.device_id;
  view.rank = tensor.ndim;
  uint64_t dense_stride = 1;  // The library refuses a shape for which it wraps.
  for (int axis = view.rank - 1; axis >= 0; dense_stride *= view.dims[axis--]) {
    view.dims[axis] = tensor.shape[axis];
    view.strides[axis] =
        tensor.strides != nullptr ? tensor.strides[axis] : static_cast<int64_t>(dense_stride);
  }
}

inline Owned<aclTensor> Describe(const ArrayView& view) {
  return CreateTensor(view.data, view.dtype, view.shape(), view.strides);
}

inline Owned<aclTensor> DescribeNumber(aclDataType dtype, void* number) {
  return CreateTensor(number, dtype, {}, nullptr);
}

}  // namespace opsnn::python
