// The project's speed and memory targets. Each is a ratio of two measurements taken together.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "workload/client.h"

namespace opsnn::bench {

struct Measurement {
  double ratio;
  double seconds;      // of one step of the operator
  std::string detail;  // the two sides of the ratio, in words
};

struct Goal {
  const char* description;
  enum { kAtLeast, kAtMost } direction;
  double bound;

  bool MetBy(double ratio) const { return direction == kAtLeast ? ratio >= bound : ratio <= bound; }
};

struct Target {
  std::string name;
  Goal goal;
  std::function<Measurement()> measure;  // throws if the operator's results are wrong
};

std::vector<Target> AllTargets(const Runtime& runtime);

}  // namespace opsnn::bench
