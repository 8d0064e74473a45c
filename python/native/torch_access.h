// What the two readers of torch tensors share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>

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

// For the name of an attribute that is asked for in every call.
inline nanobind::object Interned(const char* name) {
  return nanobind::steal(PyUnicode_InternFromString(name));
}

}  // namespace opsnn::python
