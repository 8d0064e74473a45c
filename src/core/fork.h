// Locks and one-time initialisation that a forked child can go on using. A plain mutex, or the
// guard of a static variable, stays locked in the child if another thread held it at the fork.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

namespace opsnn {

// Guards the library's tables, briefly. A fork waits for it. Take no other lock while holding it.
std::mutex& TableMutex();

// Work that may take long and may nest. One that is listed earlier may start a later one.
enum class Activity { kRegisteringPlugins, kSimulating };

// Admits one thread at a time to an activity. A fork waits for that thread to finish.
class ActivityLock {
 public:
  explicit ActivityLock(Activity activity);
  ~ActivityLock();
  ActivityLock(const ActivityLock&) = delete;
  ActivityLock& operator=(const ActivityLock&) = delete;

 private:
  int activity_;
};

// A fork does not wait for this one, and the child finds it unlocked. What it guards must be usable
// however far the holder had come.
class ForkResetMutex {
 public:
  void lock();
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::atomic<uint64_t> forks_seen_ = 0;
};

// A value that is made on first use, and never destroyed: clients call from their own static
// destructors. Threads that race each make one, and the first to finish wins.
template <class T>
class Lazy {
 public:
  // `make` returns a std::unique_ptr<T>. If it throws, the next call tries again.
  template <class Make>
  T& Get(const Make& make) {
    T* value = value_.load(std::memory_order_acquire);
    if (value != nullptr) return *value;
    std::unique_ptr<T> made = make();
    return value_.compare_exchange_strong(value, made.get()) ? *made.release() : *value;
  }

  T& Get() {
    return Get([] { return std::make_unique<T>(); });
  }

 private:
  std::atomic<T*> value_ = nullptr;
};

}  // namespace opsnn
