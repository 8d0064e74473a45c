// What every call must live up to, whatever its arguments.
#pragma once

#include <string>

#include "fuzz/random_call.h"

namespace opsnn::test {

struct Verdict {
  bool ran = false;
  std::string fault;  // Empty if there is none.
};

// Draws a valid call, and tries it and some spoilt copies of it on a drawn instruction set, with
// drawn optimisations off. Each must be refused by name with nothing written, or else write its
// results alone, with the same bits on 1 and 3 threads. Under judge.py, the results must also
// be the reference's. It is also planned with no addresses. OPSNN_TEST_VERBOSE prints each call
// before it is made.
Verdict TryRandomCalls(const Signature& op, Choices& choices);

// Shapes [] and [1] pass for each other, so a kernel may meet a rank that it did not infer. Draws a
// valid call, and tries it with each such tensor in the other rank.
Verdict TryEitherRank(const Signature& op, Choices& choices);

}  // namespace opsnn::test
