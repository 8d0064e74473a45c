// Reads torch tensors without libtorch, through DLPack. opsnn.ops and opsnn.optim share it.
#pragma once

#include "array_view.h"

namespace opsnn::python {

// A property, or a method without arguments, that is asked of every tensor. One written in C is
// called directly, so the object must be of its class.
class Getter {
 public:
  Getter(nb::handle type, const char* name);

  nb::object operator()(nb::handle object) const {
    if (method_ != nullptr) return Checked(method_(object.ptr(), nullptr));
    if (property_ != nullptr) return Checked(property_->get(object.ptr(), property_->closure));
    const nb::object attribute = nb::getattr(object, name_);
    return PyCallable_Check(attribute.ptr()) != 0 ? attribute() : attribute;
  }

 private:
  nb::object name_;
  PyCFunction method_ = nullptr;
  const PyGetSetDef* property_ = nullptr;
};

// A storage in which a view was found to lie. It is not kept alive.
struct KnownStorage {
  nb::object weak;
  uint64_t bytes;
};

// A tensor does not keep its memory alive, since another thread may assign to its `data`. So a view
// is valid only for as long as its storage is among the `storages`.
class TorchReader {
 public:
  // `exchange_api` is Tensor.__dlpack_c_exchange_api__, or None to go through capsules, which is
  // slower but is all that older versions of torch have. It reads tensors on one kind of device,
  // as DLPack numbers them.
  TorchReader(const nb::module_& torch, nb::handle exchange_api, int device_type);

  bool IsPlain(nb::handle value) const {
    return value.type().is(tensor_type_) || value.type().is(parameter_type_);
  }

  // These return null on success. Otherwise what keeps a kernel from the tensor, to follow its
  // name. Export takes any tensor, and ReadView only the plain ones that an optimizer can step.
  const char* Export(nb::handle tensor, ArrayView& view) const;
  const char* ReadView(nb::handle tensor, ArrayView& view) const;
  // The storage may have been shrunk, or exchanged since the tensor was read.
  const char* Hold(nb::handle tensor, const ArrayView& view, Holders& storages) const;
  // ReadView and Hold.
  const char* ReadMemory(nb::handle tensor, ArrayView& view, Holders& storages) const;
  // DLPack has no word for memory that holds the opposite sign.
  const char* CheckSign(nb::handle tensor) const;
  // ReadMemory and CheckSign, for a gradient, which may well be sparse.
  const char* ReadGradient(nb::handle tensor, ArrayView& view, Holders& storages,
                           bool was_dense = false) const;

  bool LiesIn(const ArrayView& view, nb::handle storage) const;  // The view must not be empty.
  // The storage that Hold has just added for this view.
  KnownStorage Remember(const ArrayView& view, const Holders& storages) const;
  // In place of Hold, for the same tensor and view. False if the storage is gone or has changed.
  bool HoldAgain(const KnownStorage& known, Holders& storages) const;

  int64_t VersionOf(nb::handle tensor) const { return nb::cast<int64_t>(version_(tensor)); }
  nb::object GradientOf(nb::handle parameter) const {
    return IsPlain(parameter) ? grad_of_(parameter) : nb::getattr(parameter, grad_name_);
  }

 private:
  nb::object tensor_type_, parameter_type_, strided_, to_dlpack_, grad_name_, layout_name_;
  Getter grad_of_, is_neg_, storage_of_, address_, version_;
  int (*view_of_)(void* tensor, nb::dlpack::dltensor* out) = nullptr;  // Null with capsules.
  int device_type_;
};

}  // namespace opsnn::python
