// Replaces operator new for the whole program, the library included, to count and to fail.
#pragma once

#include <cstdint>

namespace opsnn::test {

struct HeapUse {
  int64_t blocks, bytes;
  bool operator==(const HeapUse&) const = default;
};
HeapUse HeapInUse();

// While one exists, the allocation after the first `granted` fails; if `lasting`, so do all later
// ones.
class Shortage {
 public:
  Shortage(int64_t granted, bool lasting);
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
  ~Shortage();

  static bool Struck();
};

}  // namespace opsnn::test
