#include "backend/cpu/threads.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <utility>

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

// Starts up to `count` threads that all live at once, and returns how many. `gate` comes locked.
int TryThreads(int count, std::mutex& gate) {
  const auto wait = [](void* mutex) -> void* {
    const std::lock_guard pass(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  pthread_t thread{};
  if (count == 0 || pthread_create(&thread, nullptr, wait, &gate) != 0) {
    gate.unlock();
    return 0;
  }
  const int others = TryThreads(count - 1, gate);
  pthread_join(thread, nullptr);
  return others + 1;
}

// Each calling thread has a pool of its own, and so tries for itself, once for each larger team.
int StartableTeam(int wanted) {
  thread_local struct {
    int tried = 1;
    int startable = 1;
  } team;
  if (wanted > team.tried) {
    // A fifth is left spare: the system takes a moment to count a joined thread as gone.
    const int more = wanted - team.startable;
    std::mutex gate;
    gate.lock();
    team.startable += std::min(more, TryThreads(more + more / 4 + 1, gate) * 4 / 5);
    team.tried = wanted;
  }
  return std::min(wanted, team.startable);
}

}  // namespace

int ThreadLimit(const Settings& settings) {
  if (forked || !settings.enabled(Switch::kThreads)) return 1;
  if (chosen_limit > 0) return chosen_limit;
  return settings.threads > 0 ? settings.threads : omp_get_max_threads();
}

int SetThreadLimit(int count) { return std::exchange(chosen_limit, count); }

bool InForkedChild() { return forked; }

void RunParts(int parts, int team, PartFunction* function, const void* work) {
  if (forked) {
    for (int part = 0; part < parts; ++part) function(work, part);
    return;
  }
  // The whole team, even for fewer parts: libgomp ends the threads that a region leaves out.
#pragma omp parallel for num_threads(StartableTeam(team)) schedule(static, 1)
  for (int part = 0; part < parts; ++part) function(work, part);
}

}  // namespace opsnn::cpu
