// Reads torch tensors without libtorch, through DLPack.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "library.h"
#include "torch_access.h"

namespace opsnn::python {

// Keeps nothing alive, and is stale once Python code has run: parameters move between steps.
struct TorchView {
  static constexpr int kMaxRank = 8;

  void* data;
  aclDataType dtype;
  int rank;
  int64_t dims[kMaxRank];
  int64_t strides[kMaxRank];
  int device;  // Its number among those of the reader's kind.

  bool empty() const { return std::count(dims, dims + rank, 0) > 0; }

  bool operator==(const TorchView& other) const {
    bool same = data == other.data && dtype == other.dtype && rank == other.rank;
    for (int axis = 0; same && axis < rank; ++axis) {
      same = dims[axis] == other.dims[axis] && strides[axis] == other.strides[axis];
    }
    return same;
  }
};

inline Owned<aclTensor> Describe(const TorchView& view) {
  return CreateTensor(view.data, view.dtype, {view.dims, size_t(view.rank)}, view.strides);
}

// A storage in which a view was found to lie. It is not kept alive.
struct KnownStorage {
  nanobind::object weak;
  uint64_t bytes;
};

class TorchReader {
 public:
  // `exchange_api` is Tensor.__dlpack_c_exchange_api__, or None to go through capsules, which is
  // slower but is all that older versions of torch have. It reads tensors on one kind of device,
  // as DLPack numbers them.
  TorchReader(const nanobind::module_& torch, nanobind::handle exchange_api, int device_type);

  // These return null on success. Otherwise what keeps a kernel from the tensor, to follow its
  // name. The view stays valid for as long as `storages` lives.
  const char* ReadMemory(nanobind::handle tensor, TorchView& view, Storages& storages) const;
  // Its two halves.
  const char* ReadView(nanobind::handle tensor, TorchView& view) const;
  const char* Hold(nanobind::handle tensor, const TorchView& view, Storages& storages) const;
  // DLPack has no word for memory that holds the opposite sign.
  const char* CheckSign(nanobind::handle tensor) const;
  // ReadMemory and CheckSign, for a gradient, which may well be sparse.
  const char* ReadGradient(nanobind::handle tensor, TorchView& view, Storages& storages,
                           bool was_dense = false) const;

  // The storage that Hold has just added for this view.
  KnownStorage Remember(const TorchView& view, const Storages& storages) const;
  // In place of Hold, for the same tensor and view. False if the storage is gone or has changed.
  bool HoldAgain(const KnownStorage& known, Storages& storages) const;

  nanobind::object GradientOf(nanobind::handle parameter) const;

 private:
  bool IsPlain(nanobind::handle tensor) const;
  const char* Export(nanobind::handle tensor, TorchView& view) const;

  nanobind::object tensor_type_, parameter_type_, strided_;
  nanobind::object to_dlpack_;
  Method is_neg_;
  StorageReader storages_;
  nanobind::object grad_name_, layout_name_;
  const ExchangeApi* exchange_api_;  // Null if tensors go through capsules.
  int device_type_;
};

}  // namespace opsnn::python
