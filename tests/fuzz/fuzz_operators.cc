// The libFuzzer target: an input is the decisions that make a call. `make fuzz` runs it.
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "fuzz/trial.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace opsnn::test;
  uint16_t seed = 0;
  const size_t seed_bytes = std::min(size, sizeof seed);
  std::copy_n(data, seed_bytes, reinterpret_cast<uint8_t*>(&seed));
  Choices choices(seed, {data + seed_bytes, size - seed_bytes});
  const Signature& op = AllSignatures()[choices.Below(std::ssize(AllSignatures()))];
  const Verdict verdict = TryRandomCalls(op, choices);
  if (verdict.fault.empty()) return 0;
  std::fprintf(stderr, "%s\n", verdict.fault.c_str());
  std::abort();
}
