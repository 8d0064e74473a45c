#include "arrays.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <string_view>

namespace nb = nanobind;

namespace opsnn::python {
namespace {

// Takes the result of a call into Python.
nb::object Returned(PyObject* result) {
  if (result != nullptr) return nb::steal(result);
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
  PyErr_Clear();
  throw Uncommon();
}

nb::object Ask(nb::handle method, nb::handle self) {
  return Returned(PyObject_CallOneArg(method.ptr(), self.ptr()));
}

aclDataType RealType(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  struct Known {
    Code code;
    int bits;
    aclDataType dtype;
  };
  constexpr Known kKnown[] = {{Code::Float, 32, ACL_FLOAT},   {Code::Bfloat, 16, ACL_BF16},
                              {Code::Float, 16, ACL_FLOAT16}, {Code::Float, 64, ACL_DOUBLE},
                              {Code::Int, 64, ACL_INT64},     {Code::Int, 32, ACL_INT32},
                              {Code::Int, 16, ACL_INT16},     {Code::Int, 8, ACL_INT8},
                              {Code::UInt, 8, ACL_UINT8},     {Code::Bool, 8, ACL_BOOL}};
  for (const Known& known : kKnown) {
    const bool same = dtype.code == static_cast<uint8_t>(known.code) && dtype.bits == known.bits;
    if (same && dtype.lanes == 1) return known.dtype;
  }
  throw Uncommon();
}

}  // namespace

Arrays::Arrays(const nb::module_& numpy, const nb::dict& codes)
    : array_type_(numpy.attr("ndarray")),
      numpy_empty_(numpy.attr("empty")),
      dtype_name_(Interned("dtype")) {
  codes_.update(codes);
  const auto admit = [&](std::string_view characters, PyTypeObject& plain) {
    for (const char& character : characters) {
      plain_types_[numpy.attr("dtype")(nb::str(&character, 1)).attr("type")] = nb::handle(&plain);
    }
  };
  admit("?", PyBool_Type);
  admit("bBhHiIlLqQ", PyLong_Type);
  admit("efg", PyFloat_Type);  // A float64 is a float already.
}

void Arrays::AdmitNumpy(int code, nb::handle dtype) {
  numpy_dtypes_[nb::int_(code)] = dtype;
  codes_[dtype] = code;
  codes_[dtype.attr("type")] = code;
  if (code == ACL_BF16) plain_types_[dtype.attr("type")] = nb::handle(&PyFloat_Type);
}

void Arrays::AdmitTorch(const nb::module_& torch, const nb::dict& dtypes) {
  const nb::object tensor_type = torch.attr("Tensor");
  exchange_api_ =
      FindExchangeApi(nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none()));
  if (exchange_api_ == nullptr) return;

  torch_dtypes_ = dtypes;
  for (const auto [code, dtype] : dtypes) codes_[dtype] = code;
  torch_empty_ = torch.attr("empty");
  empty_keywords_ = nb::make_tuple(dtype_name_, Interned("device"));
  cpu_ = torch.attr("device")("cpu");
  is_neg_ = tensor_type.attr("is_neg");
  is_inference_ = tensor_type.attr("is_inference");
  storages_.emplace(torch);
  requires_grad_name_ = Interned("requires_grad");
  is_grad_enabled_ = torch.attr("is_grad_enabled");
  is_inference_mode_ = torch.attr("is_inference_mode_enabled");
  get_num_threads_ = torch.attr("get_num_threads");
  // The public function only passes a list on to this one.
  increment_version_ = nb::getattr(torch.attr("_C"), "_increment_version",
                                   torch.attr("autograd").attr("graph").attr("increment_version"));
  parameter_type_ = torch.attr("nn").attr("Parameter");
  tensor_type_ = tensor_type;
}

aclDataType Arrays::DataTypeNamed(nb::handle dtype) const {
  PyObject* code = PyDict_GetItem(codes_.ptr(), dtype.ptr());
  if (code == nullptr) throw Uncommon();
  return static_cast<aclDataType>(PyLong_AsLong(code));
}

nb::object Arrays::PlainNumber(nb::handle value) const {
  if (PyLong_Check(value.ptr()) || PyFloat_CheckExact(value.ptr())) return nb::borrow(value);
  PyObject* plain = PyDict_GetItem(plain_types_.ptr(), value.type().ptr());
  return plain == nullptr ? nb::borrow(value) : Ask(plain, value);
}

ArrayView Arrays::ReadNumpy(nb::handle array, bool written) const {
  if (!array.type().is(array_type_)) throw Uncommon();
  ArrayView view;
  view.dtype = DataTypeNamed(nb::getattr(array, dtype_name_));
  // With no format asked for, NumPy exports bfloat16 too.
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_STRIDES) != 0) Returned(nullptr);
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&buffer, PyBuffer_Release);
  view.data = buffer.buf;
  view.rank = buffer.ndim;
  if (view.rank > ArrayView::kMaxRank || (written && buffer.readonly != 0)) throw Uncommon();
  for (size_t axis = 0; axis < view.rank; ++axis) {
    if (buffer.strides[axis] % buffer.itemsize != 0) throw Uncommon();
    view.dims[axis] = buffer.shape[axis];
    view.strides[axis] = buffer.strides[axis] / buffer.itemsize;
  }
  return view;
}

ArrayView Arrays::Export(nb::handle tensor) const {
  nb::dlpack::dltensor exported;
  if (exchange_api_->view_of(tensor.ptr(), &exported) != 0) Returned(nullptr);
  ArrayView view;
  view.rank = exported.ndim;
  if (!IsHostMemory(exported.device.device_type) || view.rank > ArrayView::kMaxRank ||
      (view.rank > 0 && exported.strides == nullptr)) {
    throw Uncommon();
  }
  view.data = static_cast<char*>(exported.data) + exported.byte_offset;
  view.dtype = RealType(exported.dtype);
  std::copy_n(exported.shape, view.rank, view.dims);
  std::copy_n(exported.strides, view.rank, view.strides);
  return view;
}

ArrayView Arrays::ReadTorch(nb::handle tensor, bool written, bool tracking,
                            Storages& storages) const {
  const ArrayView view = Export(tensor);
  if (Ask(is_neg_, tensor).is(Py_True) ||
      (tracking && nb::getattr(tensor, requires_grad_name_).is(Py_True))) {
    throw Uncommon();
  }
  if (written) CheckWritable(tensor);
  const uint64_t bytes = ExtentInElements(view) * aclDataTypeSize(view.dtype);
  if (bytes > 0 && !storages_->Hold(tensor, view.data, bytes, storages)) throw Uncommon();
  return view;
}

void Arrays::CheckWritable(nb::handle array) const {
  if (!IsTorch(array)) {
    ReadNumpy(array, true);
  } else if (Ask(is_inference_, array).is(Py_True) && !is_inference_mode_().is(Py_True)) {
    throw Uncommon();
  }
}

bool Arrays::IsTracking() const { return is_grad_enabled_().is(Py_True); }

std::pair<nb::object, void*> Arrays::Allocate(bool in_torch, int dtype,
                                              std::span<const int64_t> shape) const {
  const nb::object sizes = Returned(PyTuple_New(std::ssize(shape)));
  for (Py_ssize_t axis = 0; axis < std::ssize(shape); ++axis) {
    PyTuple_SET_ITEM(sizes.ptr(), axis, nb::int_(shape[axis]).release().ptr());
  }
  const nb::dict& dtypes = in_torch ? torch_dtypes_ : numpy_dtypes_;
  const nb::object type = Returned(PyObject_GetItem(dtypes.ptr(), nb::int_(dtype).ptr()));
  PyObject* const arguments[] = {sizes.ptr(), type.ptr(), cpu_.ptr()};
  if (!in_torch) {
    nb::object array = Returned(PyObject_Vectorcall(numpy_empty_.ptr(), arguments, 2, nullptr));
    return {array, ReadNumpy(array, true).data};
  }
  nb::object tensor =
      Returned(PyObject_Vectorcall(torch_empty_.ptr(), arguments, 1, empty_keywords_.ptr()));
  if (!IsTorch(tensor)) throw Uncommon();
  return {tensor, Export(tensor).data};
}

void Arrays::AdoptTorchThreads() const {
  thread_local bool adopted = false;
  if (!std::exchange(adopted, true)) get_num_threads_();
}

void Arrays::MarkWritten(nb::handle tensors) const { increment_version_(tensors); }

}  // namespace opsnn::python
