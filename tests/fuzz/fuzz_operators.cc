// The libFuzzer target: an input is the decisions that make a call. `make fuzz` runs it.
#include <cstdio>
#include <cstdlib>

#include "fuzz/trial.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace opsnn::test;
  if (size < 4) return 0;
  const Signature& op = AllSignatures()[(data[0] + 256 * data[1]) % AllSignatures().size()];
  Choices choices(data[2] + 256 * data[3], {data + 4, size - 4});
  const Verdict verdict = TryRandomCalls(op, choices);
  if (verdict.fault.empty()) return 0;
  std::fprintf(stderr, "%s\n", verdict.fault.c_str());
  std::abort();
}
