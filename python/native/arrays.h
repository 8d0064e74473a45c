// Reads and allocates the arrays of each library, without its headers. What cannot be read is
// refused with a Python exception, to which the caller adds the argument's name.
#pragma once

#include "array_view.h"

namespace opsnn::python {

// numpy_arrays.cc
bool IsNumpyArray(nb::handle value);
bool IsNumpyScalar(nb::handle value);
void ReadNumpy(nb::handle array, bool written, ArrayView& view);
nb::object AllocateNumpy(aclDataType dtype, std::span<const int64_t> shape, void*& data);
// Of a NumPy dtype or scalar type, a torch dtype or a name.
aclDataType ToDType(nb::handle dtype);

// dlpack_arrays.cc
void ReadDLPack(nb::handle array, bool written, ArrayView& view, Holders& holders);
// Hands a finished NumPy array to the library of `model`, if that names one.
nb::object InLibraryOf(nb::handle model, nb::handle array);

// torch_arrays.cc
bool IsTorchTensor(nb::handle value);
// The number in a tensor of one element. Any other tensor is returned as it is.
nb::object ItemOfTorch(nb::handle tensor);
// The operators have no derivative, and must not cut a graph silently. The text follows `prefix`.
[[noreturn]] void RefuseTracked(const char* prefix);
// A dense tensor on the CPU. `model` is any tensor.
nb::object AllocateTorch(aclDataType dtype, std::span<const int64_t> shape, nb::handle model,
                         void*& data);

// The torch tensors of one call.
class TorchOperands {
 public:
  explicit TorchOperands(std::pmr::memory_resource& arena) : written_(&arena) {}

  // Refuses every tensor whose memory does not simply hold its values.
  void Read(nb::handle tensor, ArrayView& view, Holders& holders);
  void WillWrite(nb::handle tensor);
  // Makes backward through a graph that saved the old values raise.
  void MarkWritten() const;

 private:
  bool any_ = false;
  bool autograd_is_off_ = false;  // Found out at the first tensor that requires grad.
  std::pmr::vector<nb::handle> written_;
};

}  // namespace opsnn::python
