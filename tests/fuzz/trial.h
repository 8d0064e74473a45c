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
// be the reference's. OPSNN_TEST_VERBOSE prints each call before it is made.
Verdict TryRandomCalls(const Signature& op, Choices& choices);

}  // namespace opsnn::test
