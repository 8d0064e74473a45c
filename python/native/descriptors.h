// Makes the descriptors of one call, and owns them.
#pragma once

#include <memory>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "library.h"

namespace opsnn::python {

using Dims = std::vector<int64_t>;

inline std::pair<int, Dims> TypeAndShape(const aclTensor* tensor) {
  aclDataType dtype = ACL_DT_UNDEFINED;
  Check(aclGetDataType(tensor, &dtype));
  int64_t* dims = nullptr;
  uint64_t rank = 0;
  Check(aclGetViewShape(tensor, &dims, &rank));
  const std::unique_ptr<int64_t[]> owner(dims);
  return {dtype, Dims(dims, dims + rank)};
}

class Descriptors {
 public:
  Descriptors() { kept_.reserve(16); }

  template <class Descriptor>
  Descriptor* Keep(Owned<Descriptor> descriptor) {
    kept_.emplace_back(nullptr, [](void* kept) { Destroy()(static_cast<Descriptor*>(kept)); });
    kept_.back().reset(descriptor.get());
    return descriptor.release();
  }

  const aclIntArray* Array(const Dims& values) {
    return Keep(Own(aclCreateIntArray(values.data(), values.size())));
  }
  const aclBoolArray* Array(const std::vector<bool>& values) {
    const auto flags = std::make_unique<bool[]>(values.size());
    std::copy(values.begin(), values.end(), flags.get());
    return Keep(Own(aclCreateBoolArray(flags.get(), values.size())));
  }

  // A list takes its members over. `pointers` receives their addresses.
  const aclTensorList* List(std::vector<Owned<aclTensor>> members,
                            std::vector<aclTensor*>& pointers) {
    return KeepList(members, pointers, aclCreateTensorList);
  }
  const aclScalarList* List(std::vector<Owned<aclScalar>> members) {
    std::vector<aclScalar*> pointers;
    return KeepList(members, pointers, aclCreateScalarList);
  }

 private:
  template <class Member, class SomeList>
  const SomeList* KeepList(std::vector<Owned<Member>>& members, std::vector<Member*>& pointers,
                           SomeList* (*create)(const Member* const*, uint64_t)) {
    pointers.reserve(members.size());
    for (const Owned<Member>& member : members) pointers.push_back(member.get());
    Owned<SomeList> list = Own(create(pointers.data(), pointers.size()));
    for (Owned<Member>& member : members) std::ignore = member.release();
    return Keep(std::move(list));
  }

  std::vector<std::unique_ptr<void, void (*)(void*)>> kept_;
};

}  // namespace opsnn::python
