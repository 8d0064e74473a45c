#include "optim_tensors.h"

#include <nanobind/ndarray.h>

#include "acl/acl.h"

namespace nb = nanobind;

namespace opsnn::python {
namespace {

using DLTensor = nb::dlpack::dltensor;

aclDataType DataTypeOf(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  const auto is = [&](Code code, int bits) {
    return dtype.code == static_cast<uint8_t>(code) && dtype.bits == bits && dtype.lanes == 1;
  };
  if (is(Code::Float, 32)) return ACL_FLOAT;
  if (is(Code::Bfloat, 16)) return ACL_BF16;
  if (is(Code::Float, 16)) return ACL_FLOAT16;
  if (is(Code::Float, 64)) return ACL_DOUBLE;
  if (is(Code::Int, 64)) return ACL_INT64;
  if (is(Code::UInt, 8)) return ACL_UINT8;
  if (is(Code::Int, 16)) return ACL_INT16;
  return ACL_DT_UNDEFINED;
}

const char* Copy(const DLTensor& tensor, int device_type, TorchView& view) {
  const int given = tensor.device.device_type;
  if (IsHostMemory(device_type) ? !IsHostMemory(given) : given != device_type)
    return "is not on the CPU";
  view.device = tensor.device.device_id;
  if (tensor.dtype.code == static_cast<uint8_t>(nb::dlpack::dtype_code::Complex)) {
    return "is complex";
  }
  view.dtype = DataTypeOf(tensor.dtype);
  if (view.dtype == ACL_DT_UNDEFINED) return "has a dtype that no kernel takes";
  if (tensor.ndim > TorchView::kMaxRank) return "has more than 8 dimensions";
  view.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  view.rank = tensor.ndim;
  int64_t dense_stride = 1;
  for (int axis = view.rank - 1; axis >= 0; dense_stride *= view.dims[axis--]) {
    view.dims[axis] = tensor.shape[axis];
    view.strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] : dense_stride;
  }
  return nullptr;
}

}  // namespace

TorchReader::TorchReader(const nb::module_& torch, nb::handle exchange_api, int device_type)
    : tensor_type_(torch.attr("Tensor")),
      parameter_type_(torch.attr("nn").attr("Parameter")),
      strided_(torch.attr("strided")),
      to_dlpack_(torch.attr("to_dlpack")),
      is_neg_(tensor_type_.attr("is_neg")),
      storages_(torch),
      grad_name_(Interned("grad")),
      layout_name_(Interned("layout")),
      exchange_api_(FindExchangeApi(exchange_api)),
      device_type_(device_type) {}

const char* TorchReader::ReadMemory(nb::handle tensor, TorchView& view, Storages& storages) const {
  const char* obstacle = ReadView(tensor, view);
  return obstacle != nullptr ? obstacle : Hold(tensor, view, storages);
}

const char* TorchReader::ReadView(nb::handle tensor, TorchView& view) const {
  if (IsPlain(tensor)) return Export(tensor, view);
  return nb::isinstance(tensor, tensor_type_) ? "is a tensor subclass" : "is not a tensor";
}

const char* TorchReader::Hold(nb::handle tensor, const TorchView& view, Storages& storages) const {
  if (view.empty()) return nullptr;
  const uint64_t bytes = ExtentInElements(view) * aclDataTypeSize(view.dtype);
  return storages_.Hold(tensor, view.data, bytes, storages) ? nullptr : "has no memory";
}

KnownStorage TorchReader::Remember(const TorchView& view, const Storages& storages) const {
  // In a torch too old for the exchange API, a storage reached by a weak reference can still die.
  if (view.empty() || exchange_api_ == nullptr) return {};
  return {nb::weakref(storages.back()), storages_.SizeOf(storages.back())};
}

bool TorchReader::HoldAgain(const KnownStorage& known, Storages& storages) const {
  if (!known.weak.is_valid()) return false;
  storages.push_back(Checked(PyObject_CallNoArgs(known.weak.ptr())));
  return !storages.back().is_none() && storages_.SizeOf(storages.back()) == known.bytes;
}

const char* TorchReader::CheckSign(nb::handle tensor) const {
  return is_neg_(tensor).is(Py_True) ? "is lazily negated" : nullptr;
}

const char* TorchReader::ReadGradient(nb::handle tensor, TorchView& view, Storages& storages,
                                      bool was_dense) const {
  const auto is_sparse = [&] { return !nb::getattr(tensor, layout_name_).is(strided_); };
  // Export would fail too, but torch takes long over the traceback.
  if (!was_dense && is_sparse()) return "is sparse";
  const char* obstacle = ReadMemory(tensor, view, storages);
  if (obstacle == nullptr) return CheckSign(tensor);
  return is_sparse() ? "is sparse" : obstacle;
}

nb::object TorchReader::GradientOf(nb::handle parameter) const {
  return nb::getattr(parameter, grad_name_);
}

bool TorchReader::IsPlain(nb::handle tensor) const {
  return tensor.type().is(tensor_type_) || tensor.type().is(parameter_type_);
}

const char* TorchReader::Export(nb::handle tensor, TorchView& view) const {
  if (exchange_api_ != nullptr) {
    DLTensor exported;
    if (exchange_api_->view_of(tensor.ptr(), &exported) == 0)
      return Copy(exported, device_type_, view);
  } else if (const auto capsule = nb::steal(PyObject_CallOneArg(to_dlpack_.ptr(), tensor.ptr()))) {
    // A DLManagedTensor starts with its DLTensor.
    const void* exported = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
    if (exported != nullptr)
      return Copy(*static_cast<const DLTensor*>(exported), device_type_, view);
  }
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
  PyErr_Clear();
  return "is not a dense tensor on the CPU";
}

}  // namespace opsnn::python
