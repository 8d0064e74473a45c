// The functions of opsnn.ops. They have a type of their own, so that Python calls them without
// building a tuple and a dict.
#include <Python.h>
#include <structmember.h>

#include "call_plan.h"

namespace opsnn::python {
namespace {

// An operator with the keyword and the default of each parameter.
class Callee {
 public:
  Callee(nb::handle record, const nb::dict& defaults, nb::handle required)
      : op_(record), required_(nb::borrow(required)) {
    for (const auto [keyword, value] : defaults) {
      keywords_.push_back(Interned(nb::cast<const char*>(keyword)));
      defaults_.push_back(nb::borrow(value));
    }
    if (defaults_.size() != op_.parameters.size()) throw nb::value_error("expected all defaults");
  }

  nb::object Call(PyObject* const* given, size_t positional, PyObject* keywords) {
    std::array<PyObject*, Definition::kMostParameters> room;
    const std::span<PyObject*> values(room.data(), defaults_.size());
    Match(given, positional, keywords, values);
    Binder binder(op_, values);
    return plans_.Run(binder);
  }

 private:
  void Match(PyObject* const* given, size_t positional, PyObject* keywords,
             std::span<PyObject*> values) const {
    std::ranges::fill(values, nullptr);
    if (positional > op_.inputs.size()) RefuseCall("{}: too many positional arguments");
    for (size_t i = 0; i < positional; ++i) values[op_.inputs[i]] = given[i];
    for (Py_ssize_t k = 0; keywords != nullptr && k < PyTuple_GET_SIZE(keywords); ++k) {
      const nb::handle keyword = PyTuple_GET_ITEM(keywords, k);
      PyObject*& value = values[IndexOf(keyword)];
      if (value != nullptr) RefuseCall("{}: multiple values for argument {!r}", keyword);
      value = given[positional + k];
    }
    for (size_t p = 0; p < values.size(); ++p) {
      if (values[p] == nullptr) values[p] = defaults_[p].ptr();
      if (required_.is(values[p]))
        RefuseCall("{}: missing a required argument: {!r}", keywords_[p]);
    }
  }

  size_t IndexOf(nb::handle keyword) const {
    auto found = std::ranges::find_if(keywords_, [&](nb::handle k) { return k.is(keyword); });
    if (found == keywords_.end()) {  // A name that was computed is not interned.
      found = std::ranges::find_if(keywords_, [&](nb::handle k) { return k.equal(keyword); });
    }
    if (found == keywords_.end())
      RefuseCall("{}: got an unexpected keyword argument {!r}", keyword);
    return found - keywords_.begin();
  }

  [[noreturn]] void RefuseCall(const char* format, nb::handle keyword = Py_None) const {
    Refuse(PyExc_TypeError, format, op_.name.c_str(), keyword);
  }

  Definition op_;
  std::vector<nb::object> keywords_, defaults_;
  nb::object required_;  // The default of a parameter that has none.
  PlanCache plans_;
};

struct Function {
  PyObject head;
  vectorcallfunc call;
  PyObject* attributes;
  PyObject* weak_references;
  Callee* callee;
};

Function& FunctionOf(PyObject* self) { return *reinterpret_cast<Function*>(self); }

PyObject* Call(PyObject* self, PyObject* const* given, size_t count, PyObject* keywords) noexcept {
  try {
    Callee& callee = *FunctionOf(self).callee;
    return callee.Call(given, PyVectorcall_NARGS(count), keywords).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::invalid_argument& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

void Deallocate(PyObject* self) {
  const nb::object type = nb::steal(nb::handle(self).type());
  PyObject_ClearWeakRefs(self);
  Py_XDECREF(FunctionOf(self).attributes);
  delete FunctionOf(self).callee;
  PyObject_Free(self);
}

// Binding to an instance, as any function does, is what makes help() take it for one.
PyObject* BindTo(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self)
                                                    : PyMethod_New(self, instance);
}

PyObject* Show(PyObject* self) {
  const nb::object name = nb::steal(PyObject_GetAttrString(self, "__name__"));
  return name.is_valid() ? PyUnicode_FromFormat("<function %S>", name.ptr()) : nullptr;
}

// It is pickled and copied by name.
PyObject* Reduce(PyObject* self, PyObject* /*unused*/) {
  return PyObject_GetAttrString(self, "__name__");
}

PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Function, call), READONLY},
    {"__dictoffset__", T_PYSSIZET, offsetof(Function, attributes), READONLY},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Function, weak_references), READONLY},
    {}};
PyGetSetDef properties[] = {{"__dict__", PyObject_GenericGetDict}, {}};
PyMethodDef methods[] = {{"__reduce__", Reduce, METH_NOARGS}, {}};

nb::object MakeFunctionType() {
  PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(Deallocate)},
                         {Py_tp_descr_get, reinterpret_cast<void*>(BindTo)},
                         {Py_tp_repr, reinterpret_cast<void*>(Show)},
                         {Py_tp_members, members},
                         {Py_tp_getset, properties},
                         {Py_tp_methods, methods},
                         {}};
  PyType_Spec spec = {"opsnn._native.function", sizeof(Function), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE |
                          Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots};
  return Checked(PyType_FromSpec(&spec));
}

}  // namespace

void BindCall(nb::module_& module) {
  auto* const type = reinterpret_cast<PyTypeObject*>(MakeFunctionType().release().ptr());
  module.def("make_function", [type](nb::handle op, const nb::dict& defaults, nb::handle required) {
    nb::object function = Checked(PyType_GenericAlloc(type, 0));
    FunctionOf(function.ptr()).call = Call;
    FunctionOf(function.ptr()).callee = new Callee(op, defaults, required);
    return function;
  });
  module.def("refuse_tracked", RefuseTracked);
  nb::dict codes;
  for (const DType& dtype : kDTypes) codes[dtype.name] = static_cast<int>(dtype.code);
  module.attr("DTYPES") = codes;
}

}  // namespace opsnn::python
