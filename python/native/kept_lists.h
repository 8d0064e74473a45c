// What a step of opsnn.optim remembers of the one before.
#pragma once

#include <memory>
#include <vector>

#include "torch_reader.h"

namespace opsnn::python {

// The descriptors of a group's lists, kept from step to step. It keeps no tensor alive and trusts
// no address: every tensor is read anew, and a list is described again unless all is as it was.
struct KeptLists {
  struct Member {
    const PyObject* object;
    ArrayView view;
    KnownStorage storage;
  };
  using List = std::shared_ptr<const aclTensorList>;

  struct Kept {
    std::vector<Member> members;
    List list;  // Null once a member has changed.

    bool Has(size_t position, const Member& member) const {
      return position < members.size() && members[position].object == member.object &&
             members[position].view == member.view;
    }

    // As ReadMemory and CheckSign. Asking torch takes longer than all the rest, so less is asked
    // of what has passed before.
    const char* Read(const TorchReader& reader, nb::handle tensor, size_t position, bool is_weight,
                     Member& read, Holders& storages) const {
      read.object = tensor.ptr();
      read.storage = {};
      if (const char* obstacle = reader.ReadView(tensor, read.view)) return obstacle;
      const bool passed = Has(position, read);
      if (!passed || !reader.HoldAgain(members[position].storage, storages)) {
        if (const char* obstacle = reader.Hold(tensor, read.view, storages)) return obstacle;
        read.storage = reader.Remember(read.view, storages);
      }
      return is_weight || !passed ? reader.CheckSign(tensor) : nullptr;
    }

    // Takes the member's storage, if it has one.
    void Put(size_t position, Member& member) {
      if (position == members.size() || members[position].view != member.view) {
        list = nullptr;
        if (position == members.size()) members.emplace_back();
        members[position].view = member.view;
      }
      members[position].object = member.object;
      if (member.storage.weak.is_valid()) members[position].storage = std::move(member.storage);
    }

    List Finish(size_t length) {
      if (list != nullptr && length == members.size()) return list;
      list = nullptr;
      members.resize(length);
      std::vector<Owned<aclTensor>> described;
      described.reserve(length);
      for (const Member& member : members) described.push_back(Describe(member.view));
      return list = length > 0 ? ToList(described) : nullptr;
    }
  };

  std::vector<Kept> lists;
};

}  // namespace opsnn::python
