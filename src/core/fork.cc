#include "core/fork.h"

#include <pthread.h>

namespace opsnn {
namespace {

struct ActivityMutex {
  // Held by whoever is next, so that a thread that locks in a loop cannot starve a fork.
  std::mutex turnstile;
  std::mutex mutex;
};

constexpr int kActivities = static_cast<int>(Activity::kSimulating) + 1;
constinit ActivityMutex activities[kActivities];
thread_local int depths[kActivities];

constinit std::mutex table_mutex;
uint64_t forks = 0;  // Between the first process and this one.

// What the forking thread is itself doing, no other thread is.
void LockAll() {
  for (int i = 0; i < kActivities; ++i) {
    if (depths[i] > 0) continue;
    activities[i].turnstile.lock();
    activities[i].mutex.lock();
  }
  table_mutex.lock();
}

void UnlockAll() {
  table_mutex.unlock();
  for (int i = 0; i < kActivities; ++i) {
    if (depths[i] > 0) continue;
    activities[i].mutex.unlock();
    activities[i].turnstile.unlock();
  }
}

// Registered first, so that in the child the library's other handlers find the locks free.
[[gnu::constructor(101)]] void HoldAcrossForks() {
  pthread_atfork(LockAll, UnlockAll, [] {
    ++forks;
    UnlockAll();
  });
}

}  // namespace

std::mutex& TableMutex() { return table_mutex; }

ActivityLock::ActivityLock(Activity activity) : activity_(static_cast<int>(activity)) {
  if (depths[activity_]++ > 0) return;
  const std::lock_guard next(activities[activity_].turnstile);
  activities[activity_].mutex.lock();
}

ActivityLock::~ActivityLock() {
  if (--depths[activity_] == 0) activities[activity_].mutex.unlock();
}

void ForkResetMutex::lock() {
  if (forks_seen_ != forks) {
    const std::lock_guard lock(table_mutex);
    if (forks_seen_ != forks) std::construct_at(&mutex_);
    forks_seen_ = forks;
  }
  mutex_.lock();
}

}  // namespace opsnn
