// The native workloads of `opsnn bench c`.
#include <cstdlib>

#include "exported.h"
#include "workload/workload.h"

using namespace opsnn::bench;

struct Steps {
  Workload workload;
  opsnn::limits::MemoryLimit limit = workload.MemoryLimit();
};

extern "C" {

// `dims` has the shapes one after another, each ended by a 0.
const char* StepsCreate(const char* optimizer, aclDataType dtype, const char* device,
                        const int64_t* dims, int64_t count, Steps** made) {
  return Guarded([&] {
    std::vector<Shape> shapes(1);
    for (const int64_t dim : std::span(dims, count - 1)) {
      dim == 0 ? shapes.push_back({}) : shapes.back().push_back(dim);
    }
    *made = new Steps{{optimizer, dtype, shapes, device}};
  });
}

const char* StepsDestroy(Steps* steps) {
  return Guarded([&] { delete steps; });
}

const char* StepsFill(Steps* steps, bool subnormal) {
  return Guarded([&] { steps->workload.Fill(subnormal ? Values::kSubnormal : Values::kOrdinary); });
}

const char* StepsRun(Steps* steps, int count) {
  return Guarded([&] { steps->workload.Step(count); });
}

const char* StepsCheck(Steps* steps) {
  return Guarded([&] { steps->workload.CheckedStep(); });
}

const char* StepsLimit(Steps* steps, double* seconds, double* bytes) {
  *bytes = steps->limit.bytes();
  return Guarded([&] { *seconds = steps->limit.Measure(); });
}

const char* MallocAndFree(int count) {
  for (int i = 0; i < count; ++i) {
    void* volatile block = std::malloc(64);  // Or the compiler would drop the pair.
    std::free(block);
  }
  return nullptr;
}
}
