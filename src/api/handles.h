// Maps the opaque pointers that clients hold to live objects, so that a stale or foreign one is
// refused instead of followed. These tables are for objects that threads share; slots.h has the
// faster one for descriptors and executors.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/error.h"
#include "core/fork.h"

namespace opsnn {

// A value that is never null and never used again.
void* FreshHandle();

template <class T>
class HandleTable {
 public:
  static HandleTable& Get() {
    static constinit Lazy<HandleTable> table;
    return table.Get();
  }

  void* Add(const std::shared_ptr<T>& object, void* handle = FreshHandle()) {
    const std::lock_guard lock(TableMutex());
    // The table takes a copy, so that a failure destroys nothing under the lock.
    objects_.try_emplace(handle, object);
    return handle;
  }

  // Does nothing to a handle that is gone.
  void Replace(void* handle, std::shared_ptr<T> object) {
    const std::lock_guard lock(TableMutex());
    if (const auto found = objects_.find(handle); found != objects_.end())
      found->second.swap(object);
  }

  std::shared_ptr<T> FindOrNull(void* handle) const {
    const std::lock_guard lock(TableMutex());
    const auto found = objects_.find(handle);
    return found != objects_.end() ? found->second : nullptr;
  }

  std::shared_ptr<T> Find(void* handle, std::string_view argument) const {
    std::shared_ptr<T> object = FindOrNull(handle);
    if (object == nullptr) RefuseHandle(handle, argument);
    return object;
  }

  // The object is handed back so that it is destroyed outside the lock.
  std::shared_ptr<T> Remove(void* handle, std::string_view argument) {
    const std::lock_guard lock(TableMutex());
    auto removed = objects_.extract(handle);
    if (removed.empty()) RefuseHandle(handle, argument);
    return std::move(removed.mapped());
  }

  std::vector<std::shared_ptr<T>> All() const {
    const std::lock_guard lock(TableMutex());
    std::vector<std::shared_ptr<T>> all;
    all.reserve(objects_.size());
    for (const auto& entry : objects_) all.push_back(entry.second);
    return all;
  }

  // Takes no lock, and so is only for a child that has just been forked.
  template <class Change>
  void ChangeEachAfterFork(const Change& change) {
    for (auto& entry : objects_) change(entry.second);
  }

 private:
  [[noreturn]] static void RefuseHandle(void* handle, std::string_view argument) {
    Refuse(argument, ": expected ", T::kDescription, ", given ",
           handle == nullptr ? "null" : "one that is unknown or already released");
  }

  std::unordered_map<void*, std::shared_ptr<T>> objects_;
};

}  // namespace opsnn
