// The one place that opens a parallel region.
#pragma once

#include "core/settings.h"

namespace opsnn::cpu {

// The most threads that a call planned by the calling thread may use.
int ThreadLimit(const Settings& settings);

// For the calling thread only; 0 restores the default. Returns what was set before.
int SetThreadLimit(int count);

using PartFunction = void(const void* work, int part);
void RunParts(int parts, int team, PartFunction* function, const void* work);
void RunKeepingTeam(int team, void (*body)(const void* work), const void* work);

// How many regions the calling thread has opened.
uint64_t RegionsOpened();

// Calls work(part) once for each part, on up to `team` threads. Any thread may take any part, so
// no part may wait for another. `work` must not throw.
template <class Work>
void ForEachPart(int parts, int team, const Work& work) {
  if (parts == 1) {
    work(0);
    return;
  }
  const auto call = [](const void* erased, int part) { (*static_cast<const Work*>(erased))(part); };
  RunParts(parts, team, call, &work);
}

// Calls `work`, whose many regions then cost less where the threads are OpenMP's. It may throw.
template <class Work>
void KeepingTeam(int team, const Work& work) {
  RunKeepingTeam(
      team, [](const void* erased) { (*static_cast<const Work*>(erased))(); }, &work);
}

}  // namespace opsnn::cpu
