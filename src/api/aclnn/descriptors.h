// What the handles of descriptors stand for. The types that they point to are never defined.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "aclnn/acl_meta.h"
#include "api/slots.h"
#include "core/error.h"
#include "core/tensor.h"

namespace opsnn {

template <class Handle>
struct Descriptor;

// Members die with their list. Counting the lists keeps a client that shares a member between two,
// or also destroys it by itself first, from freeing it twice.
struct ListMember {
  int lists = 0;
  bool destroyed = false;  // By itself, while a list held it.
};

// What no TensorView can hold: a rank above kMaxRank, a size that overflows, or a dtype that only
// clients have. Such a descriptor is still created, so that the operator can refuse it by name, and
// an optional one is not taken for absent.
struct UnfitShape {
  std::vector<int64_t> dims;
  std::vector<int64_t> strides;
  aclDataType dtype;
};

template <>
struct Descriptor<aclTensor> : ListMember {
  static constexpr slots::Kind kKind = slots::kTensor;
  static constexpr std::string_view kDescription = "a tensor";

  TensorView view;
  aclFormat format;
  std::unique_ptr<UnfitShape> unfit;
  std::vector<int64_t> storage_dims;  // Empty if they are the view's.

  aclDataType dtype() const { return unfit ? unfit->dtype : static_cast<aclDataType>(view.dtype); }
  std::span<const int64_t> dims() const { return unfit ? unfit->dims : view.shape(); }
  std::span<const int64_t> strides() const {
    return unfit ? unfit->strides : std::span(view.strides, view.rank);
  }
};
using TensorDescriptor = Descriptor<aclTensor>;

template <>
struct Descriptor<aclScalar> : ListMember {
  static constexpr slots::Kind kKind = slots::kScalar;
  static constexpr std::string_view kDescription = "a scalar";

  DType dtype;
  std::byte value[16];
};

template <>
struct Descriptor<aclIntArray> : std::vector<int64_t> {
  static constexpr slots::Kind kKind = slots::kIntArray;
  static constexpr std::string_view kDescription = "an int array";
};

template <>
struct Descriptor<aclFloatArray> : std::vector<float> {
  static constexpr slots::Kind kKind = slots::kFloatArray;
  static constexpr std::string_view kDescription = "a float array";
};

template <>
struct Descriptor<aclBoolArray> : std::vector<bool> {
  static constexpr slots::Kind kKind = slots::kBoolArray;
  static constexpr std::string_view kDescription = "a bool array";
};

template <>
struct Descriptor<aclTensorList> : std::vector<const aclTensor*> {
  static constexpr slots::Kind kKind = slots::kTensorList;
  static constexpr std::string_view kDescription = "a tensor list";
};

template <>
struct Descriptor<aclScalarList> : std::vector<const aclScalar*> {
  static constexpr slots::Kind kKind = slots::kScalarList;
  static constexpr std::string_view kDescription = "a scalar list";
};

template <class Handle>
Descriptor<Handle>* FindDescriptor(const Handle* handle) {
  return static_cast<Descriptor<Handle>*>(slots::Find(handle, Descriptor<Handle>::kKind));
}

template <class Handle, class Name>
[[noreturn, gnu::cold, gnu::noinline]] void RefuseDescriptor(const Handle* handle,
                                                             const Name& argument) {
  Fail(handle == nullptr ? Fault::kNullPointer : Fault::kInvalid, argument, ": expected ",
       Descriptor<Handle>::kDescription, ", given ",
       handle == nullptr ? "null" : "one that is unknown or already destroyed");
}

// Refuses a handle that is null, stale or of another kind.
template <class Handle, class Name>
Descriptor<Handle>& DescriptorOf(const Handle* handle, const Name& argument) {
  Descriptor<Handle>* const found = FindDescriptor(handle);
  if (found == nullptr) RefuseDescriptor(handle, argument);
  return *found;
}

}  // namespace opsnn
