// Capture and replay, and the runtime features that are declared and not offered.
#include "acl/acl.h"
#include "aclnnop/aclnn_index_select.h"
#include "aclnnop/aclnn_mul.h"
#include "opsnn/opsnn.h"
#include "support/settings.h"
#include "support/tensor.h"

namespace opsnn::test {
namespace {

class Graphs : public testing::TestWithParam<const char*> {
 protected:
  Graphs() {
    EXPECT_EQ(opsnnCreateContext(&context_, GetParam()), ACL_SUCCESS);
    EXPECT_EQ(aclrtCreateStream(&stream_), ACL_SUCCESS);
  }
  ~Graphs() override {
    aclrtDestroyStream(stream_);
    aclrtDestroyContext(context_);
  }

  // x *= y. The descriptors are gone before any replay.
  static void Multiply(const Tensor& x, const Tensor& y, aclrtStream stream) {
    aclTensor *left = x.Describe(x.data()), *right = y.Describe(y.data());
    uint64_t bytes = 0;
    aclOpExecutor* executor = nullptr;
    EXPECT_EQ(aclnnInplaceMulGetWorkspaceSize(left, right, &bytes, &executor), ACLNN_SUCCESS);
    EXPECT_EQ(aclnnInplaceMul(nullptr, bytes, executor, stream), ACLNN_SUCCESS);
    aclDestroyTensor(left);
    aclDestroyTensor(right);
  }

  template <class Work>
  static aclmdlRI Capture(aclrtStream stream, Work work) {
    aclmdlRI graph = nullptr;
    EXPECT_EQ(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL), ACL_SUCCESS);
    work();
    EXPECT_EQ(aclmdlRICaptureEnd(stream, &graph), ACL_SUCCESS);
    return graph;
  }

  static void Replay(aclmdlRI graph, aclrtStream stream) {
    EXPECT_EQ(aclmdlRIExecuteAsync(graph, stream), ACL_SUCCESS);
    EXPECT_EQ(aclrtSynchronizeStream(stream), ACL_SUCCESS);
  }

  aclrtContext context_ = nullptr;
  aclrtStream stream_ = nullptr;
};

TEST_P(Graphs, RecordWithoutRunningAndReplayOnCurrentData) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {2}, {1, 2}), y = Tensor::Of(ACL_FLOAT, {2}, {3, 3});
  const Tensor copy = Tensor::Of(ACL_FLOAT, {3}, {9});
  aclmdlRI graph = Capture(stream_, [&] {
    Multiply(x, y, stream_);
    EXPECT_EQ(aclrtMemsetAsync(copy.data(), 12, 0, 12, stream_), ACL_SUCCESS);
    EXPECT_EQ(aclrtMemcpyAsync(copy.data(), 12, x.data(), 8, ACL_MEMCPY_DEVICE_TO_DEVICE, stream_),
              ACL_SUCCESS);
  });
  EXPECT_EQ(aclrtSynchronizeStream(stream_), ACL_SUCCESS);
  EXPECT_EQ(x.Read(), (Values{1, 2}));
  EXPECT_EQ(copy.Read(), (Values{9, 9, 9}));

  Replay(graph, stream_);
  EXPECT_EQ(copy.Read(), (Values{3, 6, 0}));
  y.Write({2, -1});
  Replay(graph, nullptr);
  EXPECT_EQ(copy.Read(), (Values{6, -6, 0}));
  EXPECT_EQ(aclmdlRIDestroy(graph), ACL_SUCCESS);
  EXPECT_EQ(aclmdlRIExecuteAsync(graph, stream_), ACL_ERROR_INVALID_PARAM);
}

TEST_P(Graphs, KeepEarlierWorkAndMayBeNested) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {1}, {1}), two = Tensor::Of(ACL_FLOAT, {1}, {2});
  Multiply(x, two, nullptr);
  aclmdlRI inner = Capture(nullptr, [&] { Multiply(x, two, nullptr); });
  aclmdlRI outer = Capture(nullptr, [&] {
    for (int i = 0; i < 3; ++i) EXPECT_EQ(aclmdlRIExecuteAsync(inner, nullptr), ACL_SUCCESS);
  });
  EXPECT_EQ(aclmdlRIDestroy(inner), ACL_SUCCESS);
  Replay(outer, nullptr);
  EXPECT_EQ(x.Read(), Values{16});
  EXPECT_EQ(aclmdlRIDestroy(outer), ACL_SUCCESS);
}

TEST_P(Graphs, KeepMemoryThatIsFreedAfterTheCapture) {
  // Large enough to go back to the system, so that any later use of it would fault.
  constexpr size_t kBytes = 40 << 20;
  const Tensor out = Tensor::Of(ACL_INT8, {1}, {0});
  void* scratch = nullptr;
  ASSERT_EQ(aclrtMalloc(&scratch, kBytes, ACL_MEM_MALLOC_NORMAL_ONLY), ACL_SUCCESS);
  char* const inside = static_cast<char*>(scratch) + kBytes / 2;
  aclmdlRI graph = Capture(stream_, [&] {
    EXPECT_EQ(aclrtMemsetAsync(inside, 1, 7, 1, stream_), ACL_SUCCESS);
    EXPECT_EQ(aclrtMemcpyAsync(out.data(), 1, inside, 1, ACL_MEMCPY_DEVICE_TO_DEVICE, stream_),
              ACL_SUCCESS);
  });
  ASSERT_EQ(aclrtFree(scratch), ACL_SUCCESS);
  Replay(graph, stream_);
  EXPECT_EQ(out.Read(), Values{7});
  EXPECT_EQ(aclmdlRIDestroy(graph), ACL_SUCCESS);
}

TEST_P(Graphs, KeepMemoryThatIsFreedDuringTheCaptureAndHandItToAnOuterGraph) {
  constexpr size_t kBytes = 40 << 20;
  const Tensor out = Tensor::Of(ACL_INT8, {1}, {0});
  void *device = nullptr, *host = nullptr;
  ASSERT_EQ(aclrtMalloc(&device, kBytes, ACL_MEM_MALLOC_NORMAL_ONLY), ACL_SUCCESS);
  ASSERT_EQ(aclrtMallocHost(&host, kBytes), ACL_SUCCESS);
  *static_cast<char*>(host) = 7;
  aclmdlRI inner = Capture(stream_, [&] {
    EXPECT_EQ(aclrtMemcpyAsync(device, 1, host, 1, ACL_MEMCPY_DEFAULT, stream_), ACL_SUCCESS);
    EXPECT_EQ(aclrtMemcpyAsync(out.data(), 1, device, 1, ACL_MEMCPY_DEFAULT, stream_), ACL_SUCCESS);
    EXPECT_EQ(aclrtFree(device), ACL_SUCCESS);
    EXPECT_EQ(aclrtFreeHost(host), ACL_SUCCESS);
  });
  aclmdlRI outer =
      Capture(stream_, [&] { EXPECT_EQ(aclmdlRIExecuteAsync(inner, stream_), ACL_SUCCESS); });
  EXPECT_EQ(aclmdlRIDestroy(inner), ACL_SUCCESS);
  Replay(outer, stream_);
  EXPECT_EQ(out.Read(), Values{7});
  EXPECT_EQ(aclmdlRIDestroy(outer), ACL_SUCCESS);
}

TEST_P(Graphs, RefuseWhatACaptureCannotHold) {
  aclmdlRI graph = nullptr;
  EXPECT_EQ(aclmdlRICaptureEnd(stream_, &graph), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(aclmdlRICaptureBegin(stream_, static_cast<aclmdlRICaptureMode>(7)),
            ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"aclmdlRICaptureBegin", "mode", "7"}));
  aclrtEvent event = nullptr;
  ASSERT_EQ(aclrtCreateEvent(&event), ACL_SUCCESS);
  graph = Capture(stream_, [&] {
    EXPECT_EQ(aclmdlRICaptureBegin(stream_, ACL_MODEL_RI_CAPTURE_MODE_RELAXED),
              ACL_ERROR_INVALID_PARAM);
    EXPECT_EQ(aclrtSynchronizeStream(stream_), ACL_ERROR_INVALID_PARAM);
    EXPECT_TRUE(ErrorMentions({"stream", "captured"}));
    EXPECT_EQ(aclrtRecordEvent(event, stream_), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  });
  aclrtContext other = nullptr;
  ASSERT_EQ(opsnnCreateContext(&other, "sim:cores=3"), ACL_SUCCESS);
  EXPECT_EQ(aclmdlRIExecuteAsync(graph, nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"stream", "device"}));
  aclrtDestroyContext(other);
  aclrtDestroyEvent(event);
  aclmdlRIDestroy(graph);
}

INSTANTIATE_TEST_SUITE_P(On, Graphs, testing::Values("cpu", "sim"));

TEST(Replay, StillChecksIndices) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {2}, {5, 6}), out = Tensor::Of(ACL_FLOAT, {1}, {0});
  const Tensor index = Tensor::Of(ACL_INT64, {1}, {2});
  aclTensor* described[] = {x.Describe(x.data()), index.Describe(index.data()),
                            out.Describe(out.data())};
  uint64_t bytes = 0;
  aclOpExecutor* executor = nullptr;
  aclmdlRI graph = nullptr;
  ASSERT_EQ(aclnnIndexSelectGetWorkspaceSize(described[0], 0, described[1], described[2], &bytes,
                                             &executor),
            0);
  Bytes workspace(bytes);
  ASSERT_EQ(aclmdlRICaptureBegin(nullptr, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL), ACL_SUCCESS);
  EXPECT_EQ(aclnnIndexSelect(workspace.data(), bytes, executor, nullptr), ACLNN_SUCCESS);
  ASSERT_EQ(aclmdlRICaptureEnd(nullptr, &graph), ACL_SUCCESS);
  EXPECT_EQ(aclmdlRIExecuteAsync(graph, nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"IndexSelect", "index", "2"}));
  EXPECT_EQ(out.Read(), Values{0});
  aclmdlRIDestroy(graph);
  for (aclTensor* tensor : described) aclDestroyTensor(tensor);
}

TEST(VirtualMemory, SaysThatItIsNotSupported) {
  const aclrtPhysicalMemProp prop{};
  size_t granularity = 0;
  void* address = nullptr;
  for (const aclError status :
       {aclrtMemGetAllocationGranularity(&prop, ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED,
                                         &granularity),
        aclrtReserveMemAddress(&address, 1, 0, nullptr, 0), aclrtReleaseMemAddress(address),
        aclrtMallocPhysical(&address, 1, &prop, 0), aclrtFreePhysical(address),
        aclrtMapMem(address, 1, 0, address, 0), aclrtUnmapMem(address)}) {
    EXPECT_EQ(status, ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  }
  EXPECT_TRUE(ErrorMentions({"aclrtUnmapMem", "not supported"}));
}

}  // namespace
}  // namespace opsnn::test
