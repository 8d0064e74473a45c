// What the two readers of torch tensors share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <vector>

namespace opsnn::python {

// DLPack's DLPackExchangeAPI, of major version 1, as far as it is used here.
struct ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  const void* previous_api;
  void* managed_tensor_functions[3];
  int (*view_of)(void* object, nanobind::dlpack::dltensor* out);  // May be null.
};

// From Tensor.__dlpack_c_exchange_api__. Null if that is None, or cannot give views.
inline const ExchangeApi* FindExchangeApi(nanobind::handle capsule) {
  constexpr const char* kName = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* api = static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  return api->major_version == 1 && api->view_of != nullptr ? api : nullptr;
}

// By DLPack's numbers: plain memory, what CUDA or ROCm has pinned, and what CUDA manages.
constexpr bool IsHostMemory(int device_type) {
  namespace device = nanobind::device;
  return device_type == device::cpu::value || device_type == device::cuda_host::value ||
         device_type == device::rocm_host::value || device_type == device::cuda_managed::value;
}

inline nanobind::object Checked(PyObject* result) {
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

// A method without arguments that is called on every tensor. One written in C is called directly,
// so the object must be of its class.
class Method {
 public:
  explicit Method(nanobind::object method) : method_(std::move(method)) {
    if (!Py_IS_TYPE(method_.ptr(), &PyMethodDescr_Type)) return;
    const PyMethodDef* definition = reinterpret_cast<PyMethodDescrObject*>(method_.ptr())->d_method;
    if (definition->ml_flags == METH_NOARGS) function_ = definition->ml_meth;
  }

  nanobind::object operator()(nanobind::handle object) const {
    return Checked(function_ != nullptr ? function_(object.ptr(), nullptr)
                                        : PyObject_CallOneArg(method_.ptr(), object.ptr()));
  }

 private:
  nanobind::object method_;
  PyCFunction function_ = nullptr;
};

// From a view's first element to its last. Torch's strides are never negative.
template <class View>
uint64_t ExtentInElements(const View& view) {
  uint64_t extent = 1;
  for (decltype(view.rank) axis = 0; axis < view.rank; ++axis) {
    if (view.dims[axis] == 0) return 0;
    extent += (view.dims[axis] - 1) * view.strides[axis];
  }
  return extent;
}

// A tensor does not keep its memory alive, since another thread may assign to its `data`. These do.
using Storages = std::vector<nanobind::object>;

class StorageReader {
 public:
  explicit StorageReader(const nanobind::module_& torch)
      : storage_of_(torch.attr("Tensor").attr("untyped_storage")),
        address_(torch.attr("UntypedStorage").attr("data_ptr")),
        size_(torch.attr("UntypedStorage").attr("nbytes")) {}

  // Adds the tensor's storage to `held`, and returns whether these bytes lie in it. It may have
  // been shrunk, or exchanged since the tensor was read.
  bool Hold(nanobind::handle tensor, const void* data, uint64_t bytes, Storages& held) const {
    if (data == nullptr) return false;
    const nanobind::handle storage = held.emplace_back(storage_of_(tensor));
    const uint64_t start = PyLong_AsSize_t(address_(storage).ptr()), size = SizeOf(storage);
    const uint64_t offset = reinterpret_cast<uintptr_t>(data) - start;
    return start != 0 && offset <= size && bytes <= size - offset;
  }

  uint64_t SizeOf(nanobind::handle storage) const { return PyLong_AsSize_t(size_(storage).ptr()); }

 private:
  Method storage_of_, address_, size_;
};

// For the name of an attribute that is asked for in every call.
inline nanobind::object Interned(const char* name) {
  return nanobind::steal(PyUnicode_InternFromString(name));
}

}  // namespace opsnn::python
