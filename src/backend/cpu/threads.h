// The one place that opens a parallel region.
#pragma once

#include "core/settings.h"

namespace opsnn::cpu {

// The most threads that a call planned by the calling thread may use.
int ThreadLimit(const Settings& settings);

// For the calling thread only; 0 restores the default.
void SetThreadLimit(int count);

bool InForkedChild();

// Calls work(part) for each part, on a thread of its own where possible. `work` must not throw.
template <class Work>
void ForEachPart(int parts, int team, const Work& work) {
  if (parts == 1 || InForkedChild()) {
    for (int part = 0; part < parts; ++part) work(part);
    return;
  }
  // The whole team, even for fewer parts: libgomp ends the threads that a region leaves out.
#pragma omp parallel for num_threads(team) schedule(static, 1)
  for (int part = 0; part < parts; ++part) work(part);
}

}  // namespace opsnn::cpu
