// A program that never calls aclInit. It needs a process of its own, so this file has one test.
#include <cstdlib>

#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

TEST(FirstUse, ReadsTheEnvironmentWithoutAnyInitialisation) {
  const char* const narrowest = AvailableIsas().back();
  setenv("OPSNN_ISA", narrowest, /*overwrite=*/1);
  setenv("OPSNN_NUM_THREADS", "3", /*overwrite=*/1);
  EXPECT_TRUE(MatchesReference(Call({&FusedAdam()}, {{100}})));
  const char* isa = nullptr;
  int32_t threads = 0;
  EXPECT_OK(opsnnGetIsa(&isa));
  EXPECT_OK(opsnnGetNumThreads(&threads));
  EXPECT_STREQ(isa, narrowest);
  EXPECT_EQ(threads, 3);
}

}  // namespace
}  // namespace opsnn::test
