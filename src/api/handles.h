// Maps the opaque pointers that clients hold to live objects, so that a stale or foreign one is
// refused instead of followed.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/error.h"

namespace opsnn {

// Guards every table. Held across a fork, so that the child finds them consistent.
std::mutex& HandleMutex();

// A value that is never null and never used again.
void* FreshHandle();

template <class T>
class HandleTable {
 public:
  // Never destroyed: clients release handles from their own static destructors.
  static HandleTable& Get() {
    static HandleTable& table = *new HandleTable;
    return table;
  }

  void* Add(std::shared_ptr<T> object, void* handle = FreshHandle()) {
    const std::lock_guard lock(HandleMutex());
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  // Does nothing to a handle that is gone.
  void Replace(void* handle, std::shared_ptr<T> object) {
    const std::lock_guard lock(HandleMutex());
    if (const auto found = objects_.find(handle); found != objects_.end())
      found->second.swap(object);
  }

  std::shared_ptr<T> FindOrNull(void* handle) const {
    const std::lock_guard lock(HandleMutex());
    const auto found = objects_.find(handle);
    return found != objects_.end() ? found->second : nullptr;
  }

  std::shared_ptr<T> Find(void* handle, std::string_view argument) const {
    std::shared_ptr<T> object = FindOrNull(handle);
    if (object == nullptr) {
      Refuse(argument, ": expected ", T::kDescription, ", given ",
             handle == nullptr ? "null" : "one that is unknown or already released");
    }
    return object;
  }

  // The object is handed back so that it is destroyed outside the lock.
  std::shared_ptr<T> Remove(void* handle, std::string_view argument) {
    std::shared_ptr<T> object = Find(handle, argument);
    const std::lock_guard lock(HandleMutex());
    objects_.erase(handle);
    return object;
  }

  std::vector<std::shared_ptr<T>> All() const {
    const std::lock_guard lock(HandleMutex());
    std::vector<std::shared_ptr<T>> all;
    all.reserve(objects_.size());
    for (const auto& entry : objects_) all.push_back(entry.second);
    return all;
  }

 private:
  std::unordered_map<void*, std::shared_ptr<T>> objects_;
};

}  // namespace opsnn
