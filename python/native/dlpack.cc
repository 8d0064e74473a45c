// Reads a DLPack capsule without consuming it: the memory stays valid while the capsule lives.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "arrays.h"

namespace nb = nanobind;

namespace opsnn::python {
namespace {

// DLManagedTensorVersioned.
struct Versioned {
  uint32_t major;
  uint32_t minor;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};
constexpr uint64_t kReadOnly = 1;
constexpr uint64_t kCopied = 2;

nb::tuple Describe(const nb::dlpack::dltensor& tensor, bool writable) {
  if (!IsHostMemory(tensor.device.device_type)) {
    throw nb::value_error("expected an array in CPU memory, given one on another device");
  }
  const std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  std::vector<int64_t> strides(shape.size());
  int64_t dense = 1;
  for (size_t axis = shape.size(); axis-- > 0; dense *= shape[axis]) {
    strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] : dense;
  }
  const uintptr_t address =
      tensor.data != nullptr ? reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset : 0;
  const nb::dlpack::dtype dtype = tensor.dtype;
  return nb::make_tuple(address, nb::make_tuple(dtype.code, dtype.bits, dtype.lanes), shape,
                        strides, writable);
}

nb::tuple ReadDLPack(nb::handle capsule) {
  const auto contents = [&](const char* name) {
    return PyCapsule_IsValid(capsule.ptr(), name) != 0 ? PyCapsule_GetPointer(capsule.ptr(), name)
                                                       : nullptr;
  };
  if (const auto* managed = static_cast<Versioned*>(contents("dltensor_versioned"))) {
    if (managed->major != 1) throw nb::value_error("expected DLPack 1, given another version");
    return Describe(managed->tensor, (managed->flags & (kReadOnly | kCopied)) == 0);
  }
  // Before version 1 nothing tells an immutable array, such as JAX's, from another.
  if (const auto* tensor = static_cast<nb::dlpack::dltensor*>(contents("dltensor"))) {
    return Describe(*tensor, false);
  }
  throw nb::type_error("expected an unused DLPack capsule from __dlpack__, given something else");
}

}  // namespace

void BindDLPack(nb::module_& module) {
  module.def("read_dlpack", ReadDLPack, nb::arg().none());
  module.def("is_host_memory", IsHostMemory);
}

}  // namespace opsnn::python
