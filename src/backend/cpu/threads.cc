#include "backend/cpu/threads.h"

#include <omp.h>
#include <pthread.h>

namespace opsnn::cpu {
namespace {

thread_local int chosen_limit = 0;

// After a fork, libgomp waits for ever on pool threads that were not copied. The pool may have
// been started by anyone in the process, so every child stays on one thread.
bool forked = false;

[[gnu::constructor]] void WatchForForks() {
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

}  // namespace

int ThreadLimit(const Settings& settings) {
  if (forked || !settings.enabled(Switch::kThreads)) return 1;
  if (chosen_limit > 0) return chosen_limit;
  return settings.threads > 0 ? settings.threads : omp_get_max_threads();
}

void SetThreadLimit(int count) { chosen_limit = count; }

bool InForkedChild() { return forked; }

}  // namespace opsnn::cpu
