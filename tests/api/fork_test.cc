// A child that is forked while other threads are inside the library, and a shortage of threads.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

template <class Work>
testing::AssertionResult WorksInAChild(const Work& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // Turns a hang into a failure.
    work();
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int outcome = -1;
  if (child > 0) waitpid(child, &outcome, 0);
  return testing::AssertionResult(outcome == 0) << "the child ended with " << outcome;
}

template <class Work>
std::jthread Repeating(Work work) {
  return std::jthread([work](const std::stop_token& stop) {
    while (!stop.stop_requested()) work();
  });
}

Owned<void> CaptureFills(aclrtStream stream, void* memory, size_t bytes, int count) {
  const auto fill = [&] {
    for (int i = 1; i <= count; ++i) EXPECT_OK(aclrtMemsetAsync(memory, bytes, i, bytes, stream));
  };
  return Capture(stream, fill, ACL_MODEL_RI_CAPTURE_MODE_RELAXED);
}

class Fork : public testing::TestWithParam<const char*> {
  const ScopedSetting device_{"OPSNN_DEVICE", GetParam()};
};
INSTANTIATE_TEST_SUITE_P(On, Fork, testing::Values("cpu", "sim"));

TEST_P(Fork, WhileOthersCaptureReplayAllocateAndPlan) {
  const Call call({&FusedAdam()}, {{9}}), planned({&FusedAdam()}, {{9}});
  Bytes filled(1 << 16), scratch(1);
  const auto replaying = NewStream();
  auto graph = CaptureFills(replaying, filled.data(), filled.size(), 100);
  const auto replay = [&] {
    EXPECT_OK(aclmdlRIExecuteAsync(graph, replaying));
    EXPECT_OK(aclrtSynchronizeStream(replaying));
  };
  const std::jthread others[] = {Repeating(replay),
                                 Repeating([&] { CaptureFills(nullptr, scratch.data(), 1, 50); }),
                                 Repeating([&] {
                                   const Buffer buffer(64);
                                   EXPECT_OK(aclDestroyAclOpExecutor(Plan(planned).executor));
                                 })};
  for (int round = 0; round < 25; ++round) {
    ASSERT_TRUE(WorksInAChild([&] {
      EXPECT_OK(aclrtSynchronizeDevice());
      filled.assign(filled.size(), 0);
      replay();
      EXPECT_EQ(filled, Bytes(filled.size(), 100));
      EXPECT_TRUE(MatchesReference(call));  // On the stream that was being captured.
      graph.reset();
    }));
  }
}

TEST_P(Fork, TheForkingThreadKeepsItsOwnCapture) {
  char byte = 0;
  const auto end_and_replay = [&] {
    aclmdlRI graph = nullptr;
    EXPECT_OK(aclmdlRICaptureEnd(nullptr, &graph));
    EXPECT_OK(aclmdlRIExecuteAsync(graph, nullptr));
    EXPECT_OK(aclmdlRIDestroy(graph));
    EXPECT_EQ(byte, 5);
  };
  ASSERT_OK(aclmdlRICaptureBegin(nullptr, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
  EXPECT_OK(aclrtMemsetAsync(&byte, 1, 5, 1, nullptr));
  EXPECT_TRUE(WorksInAChild(end_and_replay));
  end_and_replay();
}

TEST_P(Fork, WhileAnotherReadsTheSettingsAndOpensATrace) {
  const std::string path = testing::TempDir() + "opsnn_fork" + std::to_string(getpid());
  const Call call({&FusedAdam()}, {{9}});
  const auto start_again = [] {
    aclFinalize();
    EXPECT_OK(aclInit(nullptr));
  };
  const ScopedSetting trace("OPSNN_TRACE", path.c_str());
  const std::jthread other = Repeating(start_again);
  for (int round = 0; round < 25; ++round) {
    ASSERT_TRUE(WorksInAChild([&] {
      start_again();
      EXPECT_TRUE(MatchesReference(call));
    }));
  }
  std::remove(path.c_str());
}

// The address space has room for the stacks of a few threads only.
TEST(TooFewThreadsDeathTest, ACallMakesDoWithThem) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    const ScopedSetting threads("OPSNN_NUM_THREADS", "1024");
    const Call call({&ApplyAdadelta()}, {{100000}});
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t bytes = pages * sysconf(_SC_PAGESIZE) + (200 << 20);
    rlimit before = {};
    getrlimit(RLIMIT_AS, &before);
    const rlimit tight = {bytes, before.rlim_max};
    const bool right = MatchesReference(call, [&] {
      setrlimit(RLIMIT_AS, &tight);
      const aclnnStatus status = Plan(call).Run();
      setrlimit(RLIMIT_AS, &before);
      return status;
    });
    _exit(right ? 0 : 2);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace opsnn::test
