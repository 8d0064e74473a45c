// A capsule is read without being consumed: the memory stays valid while the capsule lives.
#include "arrays.h"

namespace opsnn::python {
namespace {

using namespace nb::literals;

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

void CheckDevice(int type) {
  if (IsHostMemory(type)) return;
  Refuse(PyExc_ValueError, "expected an array in CPU memory, given DLPack device type {}", type);
}

nb::object Export(nb::handle array) try {
  try {
    return array.attr("__dlpack__")("max_version"_a = nb::make_tuple(1, 0), "copy"_a = false);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return array.attr("__dlpack__")();  // It predates those keywords.
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_BufferError)) throw;
  Refuse(PyExc_ValueError, "expected an array that can be shared, given this one: {}",
         error.value());
}

template <class Contents>
const Contents* Open(nb::handle capsule, const char* name) {
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  return static_cast<const Contents*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

}  // namespace

void ReadDLPack(nb::handle array, bool written, ArrayView& view, Holders& holders) {
  if (!nb::hasattr(array, "__dlpack__")) {
    Refuse(PyExc_TypeError, "expected a NumPy, torch or DLPack array, given {}", TypeName(array));
  }
  const nb::object device_type = array.attr("__dlpack_device__")()[0];
  CheckDevice(nb::cast<int>(Checked(PyNumber_Long(device_type.ptr()))));
  const nb::handle capsule = holders.emplace_back(Export(array));
  const auto* versioned = Open<Versioned>(capsule, "dltensor_versioned");
  if (versioned != nullptr && versioned->major != 1) {
    Refuse(PyExc_ValueError, "expected DLPack 1, given another version");
  }
  const auto* tensor =
      versioned != nullptr ? &versioned->tensor : Open<nb::dlpack::dltensor>(capsule, "dltensor");
  if (tensor == nullptr) {
    Refuse(PyExc_TypeError,
           "expected an unused DLPack capsule from __dlpack__, given something else");
  }
  CheckDevice(tensor->device.device_type);
  CheckRank(tensor->ndim);
  FromDLPack(*tensor, view);
  if (view.dtype == ACL_DT_UNDEFINED) {
    const auto [kind, bits, lanes] = tensor->dtype;
    RefuseDType(nb::str("DLPack type {} with {} x {} bits").format(kind, lanes, bits));
  }
  // Before version 1 nothing tells an immutable array, such as JAX's, from another.
  if (written && (versioned == nullptr || (versioned->flags & (kReadOnly | kCopied)) != 0)) {
    Refuse(PyExc_ValueError,
           "expected a writable array, given one that DLPack does not mark as such");
  }
}

nb::object InLibraryOf(nb::handle model, nb::handle array) {
  if (!nb::hasattr(model, "__array_namespace__")) return nb::borrow(array);
  // NumPy does not export those through DLPack.
  const char* convert = IsForeignToNumpy(ToDType(array.attr("dtype"))) ? "asarray" : "from_dlpack";
  return model.attr("__array_namespace__")().attr(convert)(array);
}

}  // namespace opsnn::python
