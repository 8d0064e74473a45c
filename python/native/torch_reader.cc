#include "torch_reader.h"

namespace opsnn::python {
namespace {

// DLPack's DLPackExchangeAPI, of major version 1, as far as it is used here.
struct ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  const void* previous_api;
  void* managed_tensor_functions[3];
  int (*view_of)(void* object, nb::dlpack::dltensor* out);  // May be null.
};

const char* Copy(const nb::dlpack::dltensor& tensor, int device_type, ArrayView& view) {
  const int given = tensor.device.device_type;
  if (IsHostMemory(device_type) ? !IsHostMemory(given) : given != device_type)
    return "is not on the CPU";
  if (tensor.ndim > ArrayView::kMaxRank) return "has more than 8 dimensions";
  FromDLPack(tensor, view);
  return view.dtype == ACL_DT_UNDEFINED ? "has a dtype that no kernel takes" : nullptr;
}

uint64_t SizeOf(nb::handle storage) {
  const Py_ssize_t bytes = PyMapping_Size(storage.ptr());
  if (bytes < 0) throw nb::python_error();
  return bytes;
}

// None if it has gone.
nb::object Referent(nb::handle weak) {
#if PY_VERSION_HEX >= 0x030D0000
  PyObject* found = nullptr;
  return PyWeakref_GetRef(weak.ptr(), &found) == 1 ? nb::steal(found) : nb::none();
#else
  return nb::borrow(PyWeakref_GET_OBJECT(weak.ptr()));
#endif
}

}  // namespace

Getter::Getter(nb::handle type, const char* name) : name_(Interned(name)) {
  const nb::object found = nb::getattr(type, name_);
  if (Py_IS_TYPE(found.ptr(), &PyGetSetDescr_Type)) {
    property_ = reinterpret_cast<PyGetSetDescrObject*>(found.ptr())->d_getset;
  } else if (Py_IS_TYPE(found.ptr(), &PyMethodDescr_Type)) {
    const PyMethodDef* definition = reinterpret_cast<PyMethodDescrObject*>(found.ptr())->d_method;
    if (definition->ml_flags == METH_NOARGS) method_ = definition->ml_meth;
  }
}

TorchReader::TorchReader(const nb::module_& torch, nb::handle exchange_api, int device_type)
    : tensor_type_(torch.attr("Tensor")),
      parameter_type_(torch.attr("nn").attr("Parameter")),
      strided_(torch.attr("strided")),
      to_dlpack_(torch.attr("to_dlpack")),
      grad_name_(Interned("grad")),
      layout_name_(Interned("layout")),
      grad_of_(tensor_type_, "grad"),
      is_neg_(tensor_type_, "is_neg"),
      storage_of_(tensor_type_, "untyped_storage"),
      address_(torch.attr("UntypedStorage"), "data_ptr"),
      version_(tensor_type_, "_version"),
      device_type_(device_type) {
  constexpr const char* kName = "dlpack_exchange_api";
  if (PyCapsule_IsValid(exchange_api.ptr(), kName) == 0) return;
  const auto* api = static_cast<ExchangeApi*>(PyCapsule_GetPointer(exchange_api.ptr(), kName));
  if (api->major_version == 1) view_of_ = api->view_of;
}

const char* TorchReader::Export(nb::handle tensor, ArrayView& view) const {
  if (view_of_ != nullptr) {
    nb::dlpack::dltensor exported;
    if (view_of_(tensor.ptr(), &exported) == 0) return Copy(exported, device_type_, view);
  } else if (const auto capsule = nb::steal(PyObject_CallOneArg(to_dlpack_.ptr(), tensor.ptr()))) {
    // A DLManagedTensor starts with its DLTensor.
    if (const void* exported = PyCapsule_GetPointer(capsule.ptr(), "dltensor"))
      return Copy(*static_cast<const nb::dlpack::dltensor*>(exported), device_type_, view);
  }
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
  PyErr_Clear();
  return "is not a dense tensor on the CPU";
}

const char* TorchReader::ReadView(nb::handle tensor, ArrayView& view) const {
  if (!IsPlain(tensor)) {
    return nb::isinstance(tensor, tensor_type_) ? "is a tensor subclass" : "is not a tensor";
  }
  if (const char* obstacle = Export(tensor, view)) return obstacle;
  const aclDataType dtype = view.dtype;
  if (IsFloat(dtype) || dtype == ACL_INT64 || dtype == ACL_UINT8 || dtype == ACL_INT16)
    return nullptr;
  return IsComplex(dtype) ? "is complex" : "has a dtype that no kernel takes";
}

bool TorchReader::LiesIn(const ArrayView& view, nb::handle storage) const {
  uint64_t extent = 1;  // Torch's strides are never negative.
  for (int axis = 0; axis < view.rank; ++axis) extent += (view.dims[axis] - 1) * view.strides[axis];
  const uint64_t start = PyLong_AsSize_t(address_(storage).ptr()), size = SizeOf(storage);
  const uint64_t offset = reinterpret_cast<uintptr_t>(view.data) - start;
  return start != 0 && offset <= size && extent * (DTypeOf(view.dtype).bits / 8) <= size - offset;
}

const char* TorchReader::Hold(nb::handle tensor, const ArrayView& view, Holders& storages) const {
  if (view.empty()) return nullptr;
  const bool held =
      view.data != nullptr && LiesIn(view, storages.emplace_back(storage_of_(tensor)));
  return held ? nullptr : "has no memory";
}

const char* TorchReader::ReadMemory(nb::handle tensor, ArrayView& view, Holders& storages) const {
  const char* obstacle = ReadView(tensor, view);
  return obstacle != nullptr ? obstacle : Hold(tensor, view, storages);
}

const char* TorchReader::CheckSign(nb::handle tensor) const {
  return is_neg_(tensor).is(Py_True) ? "is lazily negated" : nullptr;
}

const char* TorchReader::ReadGradient(nb::handle tensor, ArrayView& view, Holders& storages,
                                      bool was_dense) const {
  const auto is_sparse = [&] { return !nb::getattr(tensor, layout_name_).is(strided_); };
  // Export would fail too, but torch takes long over the traceback.
  if (!was_dense && is_sparse()) return "is sparse";
  const char* obstacle = ReadMemory(tensor, view, storages);
  if (obstacle == nullptr) return CheckSign(tensor);
  return is_sparse() ? "is sparse" : obstacle;
}

KnownStorage TorchReader::Remember(const ArrayView& view, const Holders& storages) const {
  // In a torch too old for the exchange API, a storage reached by a weak reference can still die.
  if (view.empty() || view_of_ == nullptr) return {};
  return {nb::weakref(storages.back()), SizeOf(storages.back())};
}

bool TorchReader::HoldAgain(const KnownStorage& known, Holders& storages) const {
  if (!known.weak.is_valid()) return false;
  storages.push_back(Referent(known.weak));
  return !storages.back().is_none() && SizeOf(storages.back()) == known.bytes;
}

}  // namespace opsnn::python
