// Makes the descriptors of one call, and owns them.
#pragma once

#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "library.h"

namespace opsnn::python {

inline aclTensorList* CreateList(const std::vector<aclTensor*>& members) {
  return aclCreateTensorList(members.data(), members.size());
}
inline aclScalarList* CreateList(const std::vector<aclScalar*>& members) {
  return aclCreateScalarList(members.data(), members.size());
}

// The list takes its members over. Null if there are none, unless `even_empty`.
template <class Member>
auto ToList(std::vector<Owned<Member>>& members, bool even_empty = false) {
  std::vector<Member*> pointers(members.size());
  for (size_t i = 0; i < members.size(); ++i) pointers[i] = members[i].get();
  auto list = members.empty() && !even_empty ? nullptr : Own(CreateList(pointers));
  for (Owned<Member>& member : members) std::ignore = member.release();
  return list;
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

 private:
  std::vector<std::unique_ptr<void, void (*)(void*)>> kept_;
};

}  // namespace opsnn::python
