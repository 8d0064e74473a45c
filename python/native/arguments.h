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
    } else if (value.is_none()) {
      // An optional pointer stays null.
    } else if (kind == OPSNN_SCALAR) {
      const auto [address, dtype, shape, strides] = nb::cast<View>(value);
      scalars_.push_back(Own(aclCreateScalar(Pointer(address), static_cast<aclDataType>(dtype))));
      argument.value.scalar = scalars_.back().get();
    } else if (kind == OPSNN_TENSOR) {
      singles_.push_back(CreateTensor(value));
      tensors = {singles_.back().get()};
      argument.value.tensor = tensors[0];
    } else {
      std::vector<Owned<aclTensor>> members;
      for (const nb::handle member : value) {
        tensors.push_back(members.emplace_back(CreateTensor(member)).get());
      }
      Owned<aclTensorList> list = Own(aclCreateTensorList(tensors.data(), tensors.size()));
      for (Owned<aclTensor>& member : members) std::ignore = member.release();  // The list's now.
      argument.value.tensorList = lists_.emplace_back(std::move(list)).get();
    }
    arguments_.push_back(argument);
  }

  static Owned<aclTensor> CreateTensor(nb::handle view) {
    const auto [address, dtype, shape, strides] = nb::cast<View>(view);
    if (strides.size() != shape.size()) throw nb::value_error("expected one stride per dimension");
    return Own(aclCreateTensor(shape.data(), shape.size(), static_cast<aclDataType>(dtype),
                               strides.data(), 0, ACL_FORMAT_ND, nullptr, 0, Pointer(address)));
  }

  std::vector<opsnnArgument> arguments_;
  std::vector<std::vector<const aclTensor*>> tensors_;
  std::vector<Owned<aclTensor>> singles_;
  std::vector<Owned<aclTensorList>> lists_;
  std::vector<Owned<aclScalar>> scalars_;
};

}  // namespace opsnn::python
