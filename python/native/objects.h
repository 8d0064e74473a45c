// Small helpers for Python objects, and refusals that are raised as Python's exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <memory_resource>
#include <span>
#include <vector>

namespace opsnn::python {

namespace nb = nanobind;

// Whatever keeps the memory of a call's arrays alive: storages, capsules and copies of lists.
using Holders = std::pmr::vector<nb::object>;

inline nb::object Checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline nb::object Interned(const char* name) { return Checked(PyUnicode_InternFromString(name)); }

inline std::span<PyObject* const> ItemsOf(nb::handle tuple) {
  return {PySequence_Fast_ITEMS(tuple.ptr()), static_cast<size_t>(Py_SIZE(tuple.ptr()))};
}

template <class Make>
nb::object TupleOf(size_t count, const Make& make) {
  nb::object tuple = Checked(PyTuple_New(static_cast<Py_ssize_t>(count)));
  for (size_t i = 0; i < count; ++i) PyTuple_SET_ITEM(tuple.ptr(), i, make(i).release().ptr());
  return tuple;
}

inline nb::object TupleOf(std::span<const int64_t> integers) {
  return TupleOf(integers.size(), [&](size_t i) { return nb::int_(integers[i]); });
}

template <class Make>
nb::object ListOf(size_t count, const Make& make) {
  return nb::list(TupleOf(count, make));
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
