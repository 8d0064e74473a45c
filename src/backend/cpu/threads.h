// The one place that opens a parallel region.
#pragma once

#include "core/settings.h"

namespace opsnn::cpu {

// The most threads that a call planned by the calling thread may use.
int ThreadLimit(const Settings& settings);

// For the calling thread only; 0 restores the default. Returns what was set before.
int SetThreadLimit(int count);

bool InForkedChild();

using PartFunction = void(const void* work, int part);
void RunParts(int parts, int team, PartFunction* function, const void* work);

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

}  // namespace opsnn::cpu
