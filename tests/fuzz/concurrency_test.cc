// Threads that use the library at once. `make thread-check` runs this under ThreadSanitizer.
#include <barrier>
#include <thread>

#include "fuzz/random_call.h"
#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr int kThreads = 3;

template <class Work>
void Together(const Work& work) {
  std::barrier start(kThreads);
  std::vector<std::jthread> threads(kThreads);
  for (int id = 0; id < kThreads; ++id) {
    threads[id] = std::jthread([&, id] {
      start.arrive_and_wait();
      work(id);
    });
  }
}

// The same call, on memory of its own.
AnyCall Clone(AnyCall call) {
  for (AnyCall::Argument& argument : call.arguments) {
    for (AnyCall::View& view : argument.views) view.memory = std::make_shared<Bytes>(*view.memory);
  }
  return call;
}

std::vector<Bytes> ResultsOf(const AnyCall& original, aclrtStream stream = nullptr) {
  const AnyCall call = Clone(original);
  EXPECT_OK(PackedCall(call).Run(stream));
  return call.Contents();
}

// First, while nothing has been set up yet.
TEST(Concurrently, TheFirstUse) {
  Together([](int id) {
    aclrtContext context = nullptr;
    const char* report = nullptr;
    EXPECT_OK(opsnnDescribeOperators(&report));
    EXPECT_OK(aclrtSynchronizeStream(nullptr));
    EXPECT_OK(opsnnCreateContext(&context, id == 0 ? "sim" : "sim:cores=3"));
    EXPECT_OK(aclrtSynchronizeStream(nullptr));
    EXPECT_OK(aclrtDestroyContext(context));
  });
}

TEST(Concurrently, EveryOperatorWithThreadsOfItsOwn) {
  const ScopedSetting team("OPSNN_NUM_THREADS", "3");
  for (const Signature& op : AllSignatures()) {
    std::vector<AnyCall> calls = CallsThatRun(op, 2, Size::kLarge);
    if (calls.empty()) calls = CallsThatRun(op, 2);
    ASSERT_FALSE(calls.empty()) << op.name;
    std::vector<Bytes> results[kThreads][2];
    Together([&](int id) {
      const auto stream = NewStream();
      for (size_t i = 0; i < calls.size(); ++i) results[id][i] = ResultsOf(calls[i], stream);
    });
    for (size_t i = 0; i < calls.size(); ++i) {
      const std::vector<Bytes> alone = ResultsOf(calls[i]);
      for (const auto& each : results) EXPECT_TRUE(each[i] == alone) << calls[i].Describe();
    }
  }
}

TEST(Concurrently, StreamsEventsGraphsMemoryAndATrace) {
  const ScopedSetting trace("OPSNN_TRACE", (testing::TempDir() + "opsnn_together.json").c_str());
  for (const char* device : {"cpu", "sim"}) {
    const ScopedSetting setting("OPSNN_DEVICE", device);
    const AnyCall original = CallsThatRun(SignatureOf("FusedAdam"), 1).at(0);
    const std::vector<Bytes> expected = ResultsOf(original);
    const auto shared = NewEvent();
    Together([&](int /*id*/) {
      for (int round = 0; round < 50; ++round) {
        const auto stream = NewStream();
        void* memory = nullptr;
        aclmdlRI graph = nullptr;
        char byte = 0;
        EXPECT_OK(aclrtMalloc(&memory, 64, ACL_MEM_MALLOC_HUGE_FIRST));
        EXPECT_OK(aclrtStreamWaitEvent(stream, shared));
        EXPECT_OK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_RELAXED));
        EXPECT_OK(aclrtMemsetAsync(memory, 64, round, 64, stream));
        EXPECT_OK(aclrtMemcpyAsync(&byte, 1, memory, 1, ACL_MEMCPY_DEVICE_TO_HOST, stream));
        EXPECT_OK(aclmdlRICaptureEnd(stream, &graph));
        EXPECT_OK(aclmdlRIExecuteAsync(graph, stream));
        EXPECT_OK(aclrtRecordEvent(shared, stream));
        EXPECT_TRUE(ResultsOf(original, stream) == expected);
        EXPECT_EQ(byte, round);
        EXPECT_OK(aclrtSynchronizeDevice());
        EXPECT_OK(aclmdlRIDestroy(graph));
        EXPECT_OK(aclrtFree(memory));
      }
    });
  }
}

TEST(Concurrently, CallsWhileTheSettingsAreReadAgain) {
  const AnyCall original = CallsThatRun(SignatureOf("Softmax"), 1).at(0);
  const std::vector<Bytes> expected = ResultsOf(original);
  Together([&](int id) {
    for (int round = 0; round < 200; ++round) {
      if (id == 0) {
        aclFinalize();
        EXPECT_OK(aclInit(nullptr));
      } else {
        EXPECT_TRUE(ResultsOf(original) == expected);
      }
    }
  });
}

}  // namespace
}  // namespace opsnn::test
