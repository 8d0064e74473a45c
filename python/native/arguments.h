// An operator's arguments, which Python has reduced to addresses and numbers, in their C form.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "library.h"

namespace opsnn::python {

namespace nb = nanobind;

using Dims = std::vector<int64_t>;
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
  const std::vector<const aclTensor*>& tensors_of(size_t p) const { return tensors_.at(p); }

 private:
  void Add(opsnnArgumentKind kind, nb::handle value) {
    opsnnArgument argument{kind, {}};
    std::vector<const aclTensor*>& tensors = tensors_[arguments_.size()];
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
      const auto values = nb::cast<Dims>(value);
      argument.value.intArray = Keep(Own(aclCreateIntArray(values.data(), values.size())));
    } else if (kind == OPSNN_BOOL_ARRAY) {
      const auto values = nb::cast<std::vector<bool>>(value);
      const auto flags = std::make_unique<bool[]>(values.size());
      std::copy(values.begin(), values.end(), flags.get());
      argument.value.boolArray = Keep(Own(aclCreateBoolArray(flags.get(), values.size())));
    } else if (kind == OPSNN_SCALAR) {
      argument.value.scalar = Keep(CreateScalar(value));
    } else if (kind == OPSNN_SCALAR_LIST) {
      std::vector<const aclScalar*> scalars;
      argument.value.scalarList = KeepList(value, CreateScalar, aclCreateScalarList, scalars);
    } else if (kind == OPSNN_TENSOR) {
      argument.value.tensor = tensors.emplace_back(Keep(CreateTensor(value)));
    } else {
      argument.value.tensorList = KeepList(value, CreateTensor, aclCreateTensorList, tensors);
    }
    arguments_.push_back(argument);
  }

  template <class Descriptor>
  const Descriptor* Keep(Owned<Descriptor> descriptor) {
    const Descriptor* kept = descriptor.get();
    descriptors_.emplace_back(std::move(descriptor));
    return kept;
  }

  template <class Member, class List>
  const List* KeepList(nb::handle values, Owned<Member> (*create)(nb::handle),
                       List* (*create_list)(const Member* const*, uint64_t),
                       std::vector<const Member*>& pointers) {
    std::vector<Owned<Member>> members;
    for (const nb::handle value : values) {
      pointers.push_back(members.emplace_back(create(value)).get());
    }
    Owned<List> list = Own(create_list(pointers.data(), pointers.size()));
    for (Owned<Member>& member : members) std::ignore = member.release();  // The list's now.
    return Keep(std::move(list));
  }

  static Owned<aclScalar> CreateScalar(nb::handle view) {
    const auto [address, dtype, shape, strides] = nb::cast<View>(view);
    return Own(aclCreateScalar(Pointer(address), static_cast<aclDataType>(dtype)));
  }

  static Owned<aclTensor> CreateTensor(nb::handle view) {
    const auto [address, dtype, shape, strides] = nb::cast<View>(view);
    if (strides.size() != shape.size()) throw nb::value_error("expected one stride per dimension");
    return Own(aclCreateTensor(shape.data(), shape.size(), static_cast<aclDataType>(dtype),
                               strides.data(), 0, ACL_FORMAT_ND, nullptr, 0, Pointer(address)));
  }

  std::vector<opsnnArgument> arguments_;
  std::vector<std::vector<const aclTensor*>> tensors_;
  std::vector<std::shared_ptr<const void>> descriptors_;
};

}  // namespace opsnn::python
