// An operator's arguments, which Python has reduced to addresses and numbers, in their C form.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "descriptors.h"

namespace opsnn::python {

namespace nb = nanobind;

// Address, aclDataType, shape, and strides in elements.
using View = std::tuple<uintptr_t, int, Dims, Dims>;
// An opsnnArgumentKind and its value.
using Argument = std::pair<int, nb::object>;

inline void* Pointer(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// The arguments in their C form, and the descriptors behind them.
class Arguments {
 public:
  explicit Arguments(const std::vector<Argument>& given) : tensors_(given.size()) {
    for (const auto& [kind, value] : given) Add(static_cast<opsnnArgumentKind>(kind), value);
  }

  std::span<const opsnnArgument> all() const { return arguments_; }
  const std::vector<aclTensor*>& tensors_of(size_t p) const { return tensors_.at(p); }

 private:
  void Add(opsnnArgumentKind kind, nb::handle value) {
    opsnnArgument argument{kind, {}};
    std::vector<aclTensor*>& tensors = tensors_[arguments_.size()];
    if (kind == OPSNN_DOUBLE) {
      argument.value.number = nb::cast<double>(value);
    } else if (kind == OPSNN_BOOL) {
      argument.value.flag = nb::cast<bool>(value);
    } else if (kind == OPSNN_INT) {
      argument.value.integer = nb::cast<int64_t>(value);
    } else if (kind == OPSNN_DATA_TYPE) {
      argument.value.dataType =
          value.is_none() ? ACL_DT_UNDEFINED : static_cast<aclDataType>(nb::cast<int>(value));
    } else if (value.is_none()) {
      // An optional pointer stays null.
    } else if (kind == OPSNN_STRING) {
      argument.value.string = nb::cast<const char*>(value);
    } else if (kind == OPSNN_INT_ARRAY) {
      argument.value.intArray = descriptors_.Array(nb::cast<Dims>(value));
    } else if (kind == OPSNN_BOOL_ARRAY) {
      argument.value.boolArray = descriptors_.Array(nb::cast<std::vector<bool>>(value));
    } else if (kind == OPSNN_SCALAR) {
      argument.value.scalar = descriptors_.Keep(Scalar(value));
    } else if (kind == OPSNN_SCALAR_LIST) {
      argument.value.scalarList = descriptors_.List(Each(value, Scalar));
    } else if (kind == OPSNN_TENSOR) {
      argument.value.tensor = tensors.emplace_back(descriptors_.Keep(Tensor(value)));
    } else {
      argument.value.tensorList = descriptors_.List(Each(value, Tensor), tensors);
    }
    arguments_.push_back(argument);
  }

  template <class Member>
  static std::vector<Owned<Member>> Each(nb::handle views, Owned<Member> (*create)(nb::handle)) {
    std::vector<Owned<Member>> members;
    for (const nb::handle view : views) members.push_back(create(view));
    return members;
  }

  static Owned<aclScalar> Scalar(nb::handle view) {
    const auto [address, dtype, shape, strides] = nb::cast<View>(view);
    return Own(aclCreateScalar(Pointer(address), static_cast<aclDataType>(dtype)));
  }

  static Owned<aclTensor> Tensor(nb::handle view) {
    const auto [address, dtype, shape, strides] = nb::cast<View>(view);
    if (strides.size() != shape.size()) throw nb::value_error("expected one stride per dimension");
    return CreateTensor(Pointer(address), static_cast<aclDataType>(dtype), shape, strides.data());
  }

  std::vector<opsnnArgument> arguments_;
  std::vector<std::vector<aclTensor*>> tensors_;
  Descriptors descriptors_;
};

}  // namespace opsnn::python
