// The one place that opens a parallel region.
#pragma once

#include "core/settings.h"

namespace opsnn::cpu {

// The most threads that a call planned by the calling thread may use.
int ThreadLimit(const Settings& settings);

// For the calling thread only; 0 restores the default. Returns what was set before.
int SetThreadLimit(int count);

bool InForkedChild();

// `wanted`, or fewer if the system will not start that many threads, for which OpenMP's runtime
// would end the process.
int StartableTeam(int wanted);

// Calls work(part) for each part, on a thread of its own where possible. `work` must not throw.
template <class Work>
void ForEachPart(int parts, int team, const Work& work) {
  if (parts == 1 || InForkedChild()) {
    for (int part = 0; part < parts; ++part) work(part);
    return;
  }
  // The whole team, even for fewer parts: libgomp ends the threads that a region leaves out.
#pragma omp parallel for num_threads(StartableTeam(team)) schedule(static, 1)
  for (int part = 0; part < parts; ++part) work(part);
}

}  // namespace opsnn::cpu
