#include "backend/cpu/threads.h"

#include <omp.h>
#include <pthread.h>

#include <cstdio>
#include <cstring>

namespace opsnn::cpu {
namespace {

thread_local int chosen_limit = 0;

// After a fork, libgomp waits for ever on pool threads that were not copied. The pool may have
// been started by anyone in the process, so every child stays on one thread.
bool forked = false;

// For a library that is loaded only after the fork. The ninth field of this file has the kernel's
// flags for the process; the second is its name, in brackets, which may hold anything.
bool ForkedWithoutExec() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  char text[512] = {};
  if (std::FILE* file = std::fopen("/proc/self/stat", "re")) {
    text[std::fread(text, 1, sizeof text - 1, file)] = 0;
    std::fclose(file);
  }
  const char* name_end = std::strrchr(text, ')');
  unsigned flags = 0;
  return name_end != nullptr &&
         std::sscanf(name_end, ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
         (flags & kForkedWithoutExec) != 0;
}

[[gnu::constructor]] void WatchForForks() {
  forked = ForkedWithoutExec();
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
