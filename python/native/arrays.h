// Reads and allocates NumPy arrays and torch tensors, without the headers of either library.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <span>
#include <vector>

#include "library.h"
#include "torch_access.h"

namespace opsnn::python {

// Thrown at anything but the common case. opsnn/ops/_call.py then handles the call or explains why
// it cannot, so whatever is accepted here must be accepted there.
struct Uncommon {};

struct ArrayView {
  static constexpr size_t kMaxRank = 8;

  std::span<const int64_t> shape() const { return {dims, rank}; }

  void* data;
  aclDataType dtype;
  size_t rank;
  int64_t dims[kMaxRank];
  int64_t strides[kMaxRank];
};

class Arrays {
 public:
  // `codes` holds each dtype name's aclDataType.
  Arrays(const nanobind::module_& numpy, const nanobind::dict& codes);

  // Arrays are uncommon until their dtype is admitted, and those of an old torch stay so.
  void AdmitNumpy(int code, nanobind::handle dtype);
  void AdmitTorch(const nanobind::module_& torch, const nanobind::dict& dtypes);

  bool IsTorch(nanobind::handle value) const {
    return value.type().is(tensor_type_) || value.type().is(parameter_type_);
  }
  aclDataType DataTypeNamed(nanobind::handle dtype) const;
  // Python's own bool, int or float for a NumPy scalar, and any other value as it is.
  nanobind::object PlainNumber(nanobind::handle value) const;

  ArrayView ReadNumpy(nanobind::handle array, bool written) const;
  // `tracking` is what IsTracking() gave for this call. Another thread may give the tensor other
  // memory at any time, so the storage that the view lies in is added to `storages`.
  ArrayView ReadTorch(nanobind::handle tensor, bool written, bool tracking,
                      Storages& storages) const;
  void CheckWritable(nanobind::handle array) const;
  bool IsTracking() const;

  // Returns a dense array, and where its data lies.
  std::pair<nanobind::object, void*> Allocate(bool in_torch, int dtype,
                                              std::span<const int64_t> shape) const;

  // Torch hands its thread count to OpenMP on each thread's first use.
  void AdoptTorchThreads() const;
  // Makes backward through a graph that saved the old values raise.
  void MarkWritten(nanobind::handle tensors) const;

 private:
  ArrayView Export(nanobind::handle tensor) const;

  nanobind::dict codes_;  // By dtype of either library, and by name.
  nanobind::dict numpy_dtypes_, torch_dtypes_;
  nanobind::dict plain_types_;  // By type of NumPy scalar.
  nanobind::object array_type_, numpy_empty_, dtype_name_;
  nanobind::object tensor_type_, parameter_type_, torch_empty_, empty_keywords_, cpu_;
  nanobind::object is_neg_, is_inference_, requires_grad_name_;
  std::optional<StorageReader> storages_;
  nanobind::object is_grad_enabled_, is_inference_mode_, get_num_threads_, increment_version_;
  const ExchangeApi* exchange_api_ = nullptr;
};

}  // namespace opsnn::python
