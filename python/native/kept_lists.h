// What a step of opsnn.optim remembers of the one before.
#pragma once

#include <bit>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "torch_reader.h"

namespace opsnn::python {

// The executor of a group's last call, which serves again for the same descriptors and numbers.
struct KeptPlan {
  struct Key {
    std::string name;
    std::vector<std::shared_ptr<const aclTensorList>> lists;
    std::vector<double> numbers;
    std::vector<bool> flags;
    int32_t threads = ThreadCount();
    aclrtContext context = CurrentContext();
    bool operator==(const Key&) const = default;
  };

  // Not while another call has it.
  bool Serves(const Key& wanted) const { return planned.use_count() == 1 && key == wanted; }

  void Keep(Key made_for, const std::shared_ptr<Planned>& made) {
    Check(aclSetAclOpExecutorRepeatable(made->executor.get()));
    made->repeatable = true;
    key = std::move(made_for);
    planned = made;
  }

  std::optional<Key> key;
  std::shared_ptr<Planned> planned;
};

// Where a storage's object, and the C++ records of it and of its tensor, once were. They are only
// prefetched, never read, so it does no harm if they have gone.
struct Hints {
  const void *storage_object, *storage_record, *tensor_record;
};

inline Hints HintsFor(nb::handle tensor, nb::handle storage) {
  const auto record_of = [](nb::handle object) {
    uintptr_t address = 0;
    nb::try_cast(nb::getattr(object, "_cdata", nb::none()), address);
    return std::bit_cast<const void*>(address);
  };
  return {storage.ptr(), record_of(storage), record_of(tensor)};
}

[[gnu::always_inline]] inline void Prefetch(const void* address, size_t bytes) {
  constexpr size_t kLine = 64;
  for (size_t at = 0; at < bytes; at += kLine) {
    __builtin_prefetch(std::bit_cast<const void*>(std::bit_cast<uintptr_t>(address) + at));
  }
}

// The descriptors of a group's lists, kept from step to step. It keeps no tensor alive and trusts
// no address: every tensor is read anew, and a list is described again unless all is as it was.
struct KeptLists {
  struct Member {
    const PyObject* object;
    ArrayView view;
    KnownStorage storage;
    Hints hints;
  };
  using List = std::shared_ptr<const aclTensorList>;

  struct Kept {
    std::vector<Member> members;
    List list;  // Null once a member has changed.

    bool Has(size_t position, const Member& member) const {
      return position < members.size() && members[position].object == member.object &&
             members[position].view == member.view;
    }

    // The last step's kernel has swept torch's records out of the cache, and each leads to the
    // next.
    [[gnu::always_inline]] void PrefetchBeyond(size_t position) const {
      constexpr size_t kAhead = 2;
      if (position + 2 * kAhead < members.size())
        Prefetch(&members[position + 2 * kAhead], sizeof(Member));
      if (position + kAhead < members.size()) {
        const Member& next = members[position + kAhead];
        if (next.view.rank == 0) Prefetch(next.view.data, 1);  // A count, which is checked.
        Prefetch(next.storage.weak.ptr(), 1);
        Prefetch(next.hints.storage_object, 1);
        Prefetch(next.hints.storage_record, 128);
        Prefetch(next.hints.tensor_record, 256);
      }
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
        if (read.storage.weak.is_valid()) read.hints = HintsFor(tensor, storages.back());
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
      if (!member.storage.weak.is_valid()) return;
      members[position].storage = std::move(member.storage);
      members[position].hints = member.hints;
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
  KeptPlan plan;
};

}  // namespace opsnn::python
