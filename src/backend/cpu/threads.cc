#include "backend/cpu/threads.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>
#include <utility>

#include "backend/cpu/threads/allowance.h"
#include "backend/cpu/threads/openmp.h"
#include "backend/cpu/threads/pool.h"

namespace opsnn::cpu {
namespace {

thread_local int chosen_limit = 0;

// A fork copies no helpers, and libgomp would wait for ever on its own, which anyone in the process
// may have started. Children are mostly one of many workers, too, so each stays on one thread.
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

// The threads that work for one calling thread.
struct Crew {
  Pool own;
  OpenMpLoan borrowed;
};

thread_local Crew* crew = nullptr;
thread_local uint64_t regions_opened = 0;

// Unlike a thread_local's, a key's destructor does not run at exit, when static destructors may
// still call operators.
pthread_key_t crew_key;
bool has_crew_key = false;

[[gnu::constructor]] void EndCrewsWithTheirThreads() {
  const auto end = [](void* /*crew*/) {
    if (!forked) delete std::exchange(crew, nullptr);
  };
  has_crew_key = pthread_key_create(&crew_key, end) == 0;
}

// Null where the caller is to do everything itself.
Crew* CrewForRegion() {
  if (forked || Team::IsInPart()) return nullptr;
  if (crew != nullptr && crew->borrowed.is_held()) return crew;
  if (omp_in_parallel() != 0) return nullptr;
  if (crew == nullptr && has_crew_key) {
    crew = new (std::nothrow) Crew;
    pthread_setspecific(crew_key, crew);
  }
  return crew;
}

}  // namespace

int ThreadLimit(const Settings& settings) {
  if (forked || !settings.enabled(Switch::kThreads)) return 1;
  if (chosen_limit > 0) return chosen_limit;
  return settings.threads > 0 ? settings.threads : AllowedThreads(omp_get_max_threads());
}

int SetThreadLimit(int count) { return std::exchange(chosen_limit, count); }

uint64_t RegionsOpened() { return regions_opened; }

void RunParts(int parts, int team, PartFunction* function, const void* work) {
  ++regions_opened;
  Crew* const helpers = std::min(parts, team) > 1 ? CrewForRegion() : nullptr;
  if (helpers == nullptr) {
    for (int part = 0; part < parts; ++part) function(work, part);
  } else if (helpers->borrowed.is_held() || helpers->borrowed.IsWorthTaking(team)) {
    helpers->borrowed.Run(parts, team, function, work);
  } else {
    helpers->own.Run(parts, team, function, work);
  }
}

void RunKeepingTeam(int team, void (*body)(const void*), const void* work) {
  Crew* const helpers = team > 1 ? CrewForRegion() : nullptr;
  // Threads of our own stay ready between regions anyway.
  if (helpers == nullptr || helpers->borrowed.is_held() || !helpers->borrowed.IsWorthTaking(team)) {
    body(work);
  } else {
    helpers->borrowed.Hold(team, body, work);
  }
}

}  // namespace opsnn::cpu
