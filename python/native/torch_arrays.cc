#include <array>
#include <utility>

#include "arrays.h"
#include "torch_reader.h"

namespace opsnn::python {
namespace {

struct Torch {
  explicit Torch(nb::module_ torch) : module(std::move(torch)) {
    for (const DType& dtype : kDTypes) dtypes[dtype.code] = module.attr(dtype.name);
  }

  nb::module_ module;
  nb::object tensor_type = module.attr("Tensor");
  TorchReader reader{module, nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none()),
                     nb::device::cpu::value};
  Getter requires_grad{tensor_type, "requires_grad"}, is_inference{tensor_type, "is_inference"};
  nb::object is_grad_enabled = module.attr("is_grad_enabled");
  // The public function only passes a list on to this one.
  nb::object increment_version =
      nb::getattr(module.attr("_C"), "_increment_version",
                  module.attr("autograd").attr("graph").attr("increment_version"));
  nb::object empty = module.attr("empty"), empty_like = module.attr("empty_like");
  nb::object empty_keywords = nb::make_tuple(Interned("dtype"), Interned("device"));
  nb::object cpu = module.attr("device")("cpu");
  std::array<nb::object, kDTypeCodes> dtypes;
};

// Kept for good, from the first tensor on. The GIL guards it.
constinit const Torch* torch = nullptr;

nb::object AskStorageModule(const char* function, nb::handle tensor) {
  return nb::module_::import_("opsnn._storage").attr(function)(tensor);
}

[[noreturn]] void RefuseStorage(nb::handle tensor) {
  Refuse(PyExc_ValueError, "expected a storage of at least {} bytes, given {}",
         AskStorageModule("needed_bytes", tensor),
         tensor.attr("untyped_storage")().attr("nbytes")());
}

[[noreturn]] void RefuseWithoutStorage() {
  Refuse(PyExc_ValueError, "expected a tensor with storage, given one without");
}

void CheckNotLazy(nb::handle tensor, aclDataType dtype) {
  const bool negated = torch->reader.CheckSign(tensor) != nullptr;
  if (!negated && !(IsComplex(dtype) && tensor.attr("is_conj")().is(Py_True))) return;
  Refuse(PyExc_ValueError, "expected stored values, given a lazy view; call resolve_{}() on it",
         negated ? "neg" : "conj");
}

// Finds out why torch has not exported it.
[[noreturn, gnu::cold]] void RefuseUnexported(nb::handle tensor) {
  if (!tensor.attr("is_cpu").is(Py_True)) {
    Refuse(PyExc_ValueError, "expected a tensor on the CPU, given one on {.device}", tensor);
  }
  if (tensor.attr("is_nested").is(Py_True)) {
    Refuse(PyExc_ValueError, "expected a strided tensor, given a nested one");
  }
  if (!tensor.attr("layout").is(torch->module.attr("strided"))) {
    Refuse(PyExc_ValueError, "expected a strided tensor, given layout {.layout}", tensor);
  }
  CheckNotLazy(tensor, ToDType(tensor.attr("dtype")));
  CheckRank(nb::cast<int>(tensor.attr("ndim")));
  try {
    if (AskStorageModule("is_freed", tensor).is(Py_True)) RefuseStorage(tensor);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_RuntimeError)) throw;
  }
  RefuseWithoutStorage();
}

void Export(nb::handle tensor, ArrayView& view) {
  const char* const hook = "__torch_dispatch__";
  if (!torch->reader.IsPlain(tensor) && !tensor.type().attr(hook).is(torch->tensor_type.attr(hook)))
    Refuse(PyExc_TypeError, "expected a tensor with its own memory, given a {}", TypeName(tensor));
  if (torch->reader.Export(tensor, view) != nullptr) RefuseUnexported(tensor);
}

// A view that misses the storage was read while another thread gave the tensor other memory, or
// else the storage is short.
void ExportAndHold(nb::handle tensor, ArrayView& view, Holders& holders) try {
  constexpr int kMostReads = 100;
  for (int read = 0; read < kMostReads; ++read) {
    Export(tensor, view);
    if (torch->reader.Hold(tensor, view, holders) == nullptr) return;
  }
  tensor.attr("untyped_storage")().attr("data_ptr")();  // Raises for a wrapper's pretended storage.
  RefuseStorage(tensor);
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_RuntimeError)) throw;
  RefuseWithoutStorage();
}

bool IsDense(const ArrayView& view, aclDataType dtype, std::span<const int64_t> shape) {
  bool dense = view.dtype == dtype && std::ranges::equal(view.shape(), shape);
  int64_t stride = 1;
  for (int axis = view.rank - 1; dense && axis >= 0; stride *= view.dims[axis--]) {
    dense = view.strides[axis] == stride;
  }
  return dense;
}

}  // namespace

bool IsTorchTensor(nb::handle value) {
  if (torch == nullptr) {
    // Whoever holds a tensor has imported torch.
    const nb::object module = nb::steal(PyImport_GetModule(nb::str("torch").ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (!module.is_valid() || !nb::hasattr(module, "Tensor")) return false;
    torch = new Torch(nb::borrow<nb::module_>(module));
  }
  auto* const type = reinterpret_cast<PyTypeObject*>(torch->tensor_type.ptr());
  return PyObject_TypeCheck(value.ptr(), type) != 0;
}

nb::object ItemOfTorch(nb::handle tensor) {
  if (!tensor.attr("numel")().equal(nb::int_(1))) return nb::borrow(tensor);
  if (AskStorageModule("is_freed", tensor).is(Py_True)) RefuseStorage(tensor);
  return tensor.attr("item")();
}

void RefuseTracked(const char* prefix) {
  Refuse(PyExc_ValueError,
         "{}expected a tensor that autograd is not tracking, given one that requires grad; "
         "call under torch.no_grad()",
         prefix);
}

nb::object AllocateTorch(aclDataType dtype, std::span<const int64_t> shape, nb::handle model,
                         void*& data) {
  ArrayView view;
  const auto suits = [&](nb::handle tensor) {
    return torch->reader.IsPlain(tensor) && torch->reader.Export(tensor, view) == nullptr &&
           IsDense(view, dtype, shape);
  };
  // Torch parses these arguments in half the time. The model may change meanwhile.
  nb::object tensor;
  if (!suits(model) || !suits(tensor = torch->empty_like(model))) {
    const nb::object sizes = TupleOf(shape);
    PyObject* const arguments[] = {sizes.ptr(), torch->dtypes.at(dtype).ptr(), torch->cpu.ptr()};
    tensor =
        Checked(PyObject_Vectorcall(torch->empty.ptr(), arguments, 1, torch->empty_keywords.ptr()));
    Export(tensor, view);
  }
  data = view.data;
  return tensor;
}

void TorchOperands::Read(nb::handle tensor, ArrayView& view, Holders& holders) {
  if (!std::exchange(any_, true)) {
    // Torch hands its thread count to OpenMP on each thread's first use.
    thread_local bool adopted = false;
    if (!std::exchange(adopted, true)) torch->module.attr("get_num_threads")();
  }
  ExportAndHold(tensor, view, holders);
  CheckNotLazy(tensor, view.dtype);
  if (autograd_is_off_ || !torch->requires_grad(tensor).is(Py_True)) return;
  if (torch->is_grad_enabled().is(Py_True)) RefuseTracked("");
  autograd_is_off_ = true;
}

void TorchOperands::WillWrite(nb::handle tensor) {
  if (!torch->is_inference(tensor).is(Py_True)) {
    written_.push_back(tensor);
  } else if (!torch->module.attr("is_inference_mode_enabled")().is(Py_True)) {
    Refuse(PyExc_ValueError,
           "expected a writable tensor, given an inference tensor outside that mode");
  }
}

void TorchOperands::MarkWritten() const {
  if (written_.empty()) return;
  torch->increment_version(
      TupleOf(written_.size(), [&](size_t i) { return nb::borrow(written_[i]); }));
}

}  // namespace opsnn::python
