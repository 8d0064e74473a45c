#include <nanobind/stl/string_view.h>

#include <array>

#include "arrays.h"

namespace opsnn::python {
namespace {

// The start of an ndarray, which NumPy's binary interface fixes. Asking for a buffer takes
// several times as long.
struct NumpyArray {
  PyObject head;
  void* data;
  int rank;
  const Py_ssize_t* dims;
  const Py_ssize_t* strides;  // In bytes.
  PyObject* base;
  PyObject* dtype;
  int flags;
};
constexpr int kWriteable = 0x400;

const NumpyArray& FieldsOf(nb::handle array) { return *reinterpret_cast<NumpyArray*>(array.ptr()); }

struct Numpy {
  nb::module_ module = nb::module_::import_("numpy");
  nb::object array_type = module.attr("ndarray"), scalar_type = module.attr("generic");
  nb::object dtype_type = module.attr("dtype"), empty = module.attr("empty");
  std::array<nb::object, kDTypeCodes> dtypes;  // By code, once they have been needed.
  nb::dict codes;                              // Of what ToDType has been given.
};

Numpy& TheNumpy() {
  static constinit Numpy* kept = nullptr;  // For good. The GIL guards it.
  if (kept == nullptr) kept = new Numpy;
  return *kept;
}

nb::handle NumpyDType(aclDataType code) {
  nb::object& dtype = TheNumpy().dtypes.at(code);
  if (dtype.is_valid()) return dtype;
  // Teaches NumPy the name. Only now, because it takes longer than importing NumPy.
  if (IsForeignToNumpy(code)) nb::module_::import_("ml_dtypes");
  return dtype = TheNumpy().dtype_type(DTypeOf(code).name);
}

const DType& DTypeOfArray(nb::handle dtype) {
  const auto& usual = TheNumpy().dtypes;
  for (const DType& known : kDTypes) {
    if (dtype.is(usual[known.code])) return known;
  }
  if (!dtype.attr("isnative").is(Py_True)) {
    Refuse(PyExc_ValueError, "expected this machine's byte order, given dtype {.str}", dtype);
  }
  const aclDataType code = ToDType(dtype);
  if (!dtype.equal(NumpyDType(code))) RefuseDType(dtype);
  return DTypeOf(code);
}

bool IsA(nb::handle value, nb::handle type) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

}  // namespace

bool IsNumpyArray(nb::handle value) {
  // The first test is the quicker way to rule out a torch tensor.
  const PyBufferProcs* buffer = Py_TYPE(value.ptr())->tp_as_buffer;
  return buffer != nullptr && buffer->bf_getbuffer != nullptr && IsA(value, TheNumpy().array_type);
}

bool IsNumpyScalar(nb::handle value) { return IsA(value, TheNumpy().scalar_type); }

void ReadNumpy(nb::handle array, bool written, ArrayView& view) {
  const NumpyArray& fields = FieldsOf(array);
  const DType& dtype = DTypeOfArray(nb::borrow(fields.dtype));
  if (written && (fields.flags & kWriteable) == 0) {
    Refuse(PyExc_ValueError, "expected a writable array, given a read-only one");
  }
  CheckRank(fields.rank);
  view.data = fields.data;
  view.dtype = dtype.code;
  view.rank = fields.rank;
  const int itemsize = dtype.bits / 8;
  for (int axis = 0; axis < view.rank; ++axis) {
    view.dims[axis] = fields.dims[axis];
    view.strides[axis] = fields.strides[axis] / itemsize;
    if (view.dims[axis] > 1 && fields.strides[axis] % itemsize != 0) {
      Refuse(PyExc_ValueError, "expected strides in whole elements, given {.strides} bytes", array);
    }
  }
}

nb::object AllocateNumpy(aclDataType dtype, std::span<const int64_t> shape, void*& data) {
  nb::object array = TheNumpy().empty(TupleOf(shape), NumpyDType(dtype));
  data = FieldsOf(array).data;
  return array;
}

aclDataType ToDType(nb::handle dtype) {
  Numpy& numpy = TheNumpy();
  if (PyObject* known = PyDict_GetItemWithError(numpy.codes.ptr(), dtype.ptr())) {
    return static_cast<aclDataType>(PyLong_AsLong(known));
  }
  PyErr_Clear();  // It may have no hash.
  nb::object name = nb::borrow(dtype);
  if (std::string_view(Py_TYPE(dtype.ptr())->tp_name) == "torch.dtype") {
    name = nb::str(dtype).attr("removeprefix")("torch.");
  } else if (PyType_Check(dtype.ptr()) || IsA(dtype, numpy.dtype_type)) {
    name = numpy.dtype_type(dtype).attr("name");
  } else if (!PyUnicode_Check(dtype.ptr())) {
    Refuse(PyExc_TypeError, "expected a dtype, given {}", TypeName(dtype));
  }
  std::string_view text;
  const aclDataType code = nb::try_cast(name, text) ? DTypeNamed(text) : ACL_DT_UNDEFINED;
  if (code == ACL_DT_UNDEFINED) RefuseDType(dtype);
  numpy.codes[dtype] = static_cast<int>(code);
  return code;
}

}  // namespace opsnn::python
