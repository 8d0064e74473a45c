// A program of its own, since another test's peak would hide any growth.
#include <sys/resource.h>

#include <algorithm>

#include "fuzz/heap.h"
#include "fuzz/random_call.h"
#include "support/launch.h"

namespace opsnn::test {
namespace {

int64_t PeakKibibytes() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

TEST(LongLife, AMillionCallsLeaveMemoryFlat) {
  std::vector<AnyCall> calls;
  for (const Signature& op : AllSignatures()) {
    const std::vector<AnyCall> some = CallsThatRun(op, 8);
    ASSERT_FALSE(some.empty()) << op.name;
    const auto bytes = [](const AnyCall& call) {
      size_t sum = 0;
      for (const Bytes* buffer : call.Buffers()) sum += buffer->size();
      return sum;
    };
    calls.push_back(*std::ranges::min_element(some, {}, bytes));
  }
  int64_t ran = 0;
  const auto live = [&](int64_t count) {
    for (int64_t made = 0; made < count; made += std::ssize(calls)) {
      const auto stream = NewStream();
      const auto event = NewEvent();
      // Those that update in place may come to be refused, which must not leak either.
      for (const AnyCall& call : calls)
        ran += PackedCall(call).Run(stream) == ACLNN_SUCCESS ? 1 : 0;
      ASSERT_OK(aclrtRecordEvent(event, stream));
    }
  };
  live(10'000);
  const HeapUse heap = HeapInUse();
  const int64_t peak = PeakKibibytes();
  live(1'000'000);
  EXPECT_GT(ran, 950'000);
  EXPECT_EQ(HeapInUse().blocks, heap.blocks);
  EXPECT_EQ(HeapInUse().bytes, heap.bytes);
  EXPECT_LT(PeakKibibytes() - peak, 1024);
}

}  // namespace
}  // namespace opsnn::test
