// The functions of opsnn.ops. Python calls them by vectorcall, which builds no tuple and no dict.
#include "call_plan.h"

namespace opsnn::python {
namespace {

// An operator with the keyword and the default of each parameter.
class Function {
 public:
  Function(nb::handle record, const nb::dict& defaults, nb::handle required)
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

  vectorcallfunc entry = nullptr;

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

PyObject* CallFunction(PyObject* self, PyObject* const* given, size_t count, PyObject* keywords) {
  try {
    return nb::inst_ptr<Function>(self)
        ->Call(given, PyVectorcall_NARGS(count), keywords)
        .release()
        .ptr();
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

// Binding to an instance, as any function does, is what makes help() take it for one.
PyObject* BindTo(PyObject* self, PyObject* object, PyObject* /*type*/) {
  return object == nullptr || object == Py_None ? Py_NewRef(self) : PyMethod_New(self, object);
}

void Initialize(nb::pointer_and_handle<Function> self, nb::handle record, const nb::dict& defaults,
                nb::handle required) {
  new (self.p) Function(record, defaults, required);
  // Only an instance shows where nanobind puts the C++ object, which is the same in all.
  self.p->entry = CallFunction;
  PyTypeObject& type = *Py_TYPE(self.h.ptr());
  type.tp_vectorcall_offset =
      reinterpret_cast<char*>(&self.p->entry) - reinterpret_cast<char*>(self.h.ptr());
  type.tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

}  // namespace

void BindCall(nb::module_& module) {
  const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                               {Py_tp_descr_get, reinterpret_cast<void*>(BindTo)},
                               {}};
  nb::class_<Function>(module, "Function", nb::type_slots(slots), nb::dynamic_attr(),
                       nb::is_weak_referenceable())
      .def("__init__", Initialize)
      .def("__repr__",
           [](nb::handle self) { return nb::str("<function {.__name__}>").format(self); })
      .def("__reduce__", [](nb::handle self) { return nb::getattr(self, "__name__"); });
  module.def("refuse_tracked", RefuseTracked);
  module.attr("DTYPES") = nb::dict();
  for (const DType& dtype : kDTypes) module.attr("DTYPES")[dtype.name] = int{dtype.code};
}

}  // namespace opsnn::python
