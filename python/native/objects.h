// Small helpers for Python objects, and refusals that are raised as Python's exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <vector>

namespace opsnn::python {

namespace nb = nanobind;

// Whatever keeps the memory of a call's arrays alive: storages, capsules and copies of lists.
using Holders = std::vector<nb::object>;

inline nb::object Checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline nb::object Interned(const char* name) { return Checked(PyUnicode_InternFromString(name)); }

inline std::span<PyObject* const> ItemsOf(const nb::tuple& tuple) {
  return {PySequence_Fast_ITEMS(tuple.ptr()), tuple.size()};
}

inline nb::object TupleOf(std::span<const int64_t> integers) {
  nb::object tuple = Checked(PyTuple_New(std::ssize(integers)));
  for (Py_ssize_t i = 0; i < std::ssize(integers); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(integers[i]).release().ptr());
  }
  return tuple;
}

inline nb::object TypeName(nb::handle value) { return value.type().attr("__name__"); }

// `format` is as for str.format.
template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void Refuse(PyObject* exception, const char* format,
                                                   const Values&... values) {
  PyErr_SetObject(exception, nb::str(format).format(values...).ptr());
  throw nb::python_error();
}

}  // namespace opsnn::python
