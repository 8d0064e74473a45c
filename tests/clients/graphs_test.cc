// Capture and replay.
#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_index_select.h"
#include "aclnnop/aclnn_mul.h"
#include "support/launch.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

class Graphs : public testing::TestWithParam<const char*> {
 protected:
  // x *= y. The descriptors are gone before any replay.
  static void Multiply(const Tensor& x, const Tensor& y, aclrtStream stream) {
    EXPECT_OK(LAUNCH(aclnnInplaceMul, x, y).Submit(stream));
  }

  static void Replay(aclmdlRI graph, aclrtStream stream) {
    EXPECT_OK(aclmdlRIExecuteAsync(graph, stream));
    EXPECT_OK(aclrtSynchronizeStream(stream));
  }

  const OnDevice device_{GetParam()};
  const Owned<void> stream_ = NewStream();
};

TEST_P(Graphs, RecordWithoutRunningAndReplayOnCurrentData) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {2}, {1, 2}), y = Tensor::Of(ACL_FLOAT, {2}, {3, 3});
  const Tensor copy = Tensor::Of(ACL_FLOAT, {3}, {9});
  auto graph = Capture(stream_, [&] {
    Multiply(x, y, stream_);
    EXPECT_OK(aclrtMemsetAsync(copy.data(), 12, 0, 12, stream_));
    EXPECT_OK(aclrtMemcpyAsync(copy.data(), 12, x.data(), 8, ACL_MEMCPY_DEVICE_TO_DEVICE, stream_));
  });
  EXPECT_OK(aclrtSynchronizeStream(stream_));
  EXPECT_EQ(x.Read(), (Values{1, 2}));
  EXPECT_EQ(copy.Read(), (Values{9, 9, 9}));

  Replay(graph, stream_);
  EXPECT_EQ(copy.Read(), (Values{3, 6, 0}));
  y.Write({2, -1});
  Replay(graph, nullptr);
  EXPECT_EQ(copy.Read(), (Values{6, -6, 0}));
  aclmdlRI destroyed = graph;
  graph.reset();
  EXPECT_EQ(aclmdlRIExecuteAsync(destroyed, stream_), ACL_ERROR_INVALID_PARAM);
}

TEST_P(Graphs, KeepEarlierWorkAndMayBeNested) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {1}, {1}), two = Tensor::Of(ACL_FLOAT, {1}, {2});
  Multiply(x, two, nullptr);
  auto inner = Capture(nullptr, [&] { Multiply(x, two, nullptr); });
  const auto outer = Capture(nullptr, [&] {
    for (int i = 0; i < 3; ++i) EXPECT_OK(aclmdlRIExecuteAsync(inner, nullptr));
  });
  inner.reset();
  Replay(outer, nullptr);
  EXPECT_EQ(x.Read(), Values{16});
}

TEST_P(Graphs, KeepMemoryThatIsFreedAfterTheCapture) {
  // Large enough to go back to the system, so that any later use of it would fault.
  constexpr size_t kBytes = 40 << 20;
  const Tensor out = Tensor::Of(ACL_INT8, {1}, {0});
  void* scratch = nullptr;
  ASSERT_OK(aclrtMalloc(&scratch, kBytes, ACL_MEM_MALLOC_NORMAL_ONLY));
  char* const inside = static_cast<char*>(scratch) + kBytes / 2;
  const auto graph = Capture(stream_, [&] {
    EXPECT_OK(aclrtMemsetAsync(inside, 1, 7, 1, stream_));
    EXPECT_OK(aclrtMemcpyAsync(out.data(), 1, inside, 1, ACL_MEMCPY_DEVICE_TO_DEVICE, stream_));
  });
  ASSERT_OK(aclrtFree(scratch));
  Replay(graph, stream_);
  EXPECT_EQ(out.Read(), Values{7});
}

TEST_P(Graphs, KeepMemoryThatIsFreedDuringTheCaptureAndHandItToAnOuterGraph) {
  constexpr size_t kBytes = 40 << 20;
  const Tensor out = Tensor::Of(ACL_INT8, {1}, {0});
  void *device = nullptr, *host = nullptr;
  ASSERT_OK(aclrtMalloc(&device, kBytes, ACL_MEM_MALLOC_NORMAL_ONLY));
  ASSERT_OK(aclrtMallocHost(&host, kBytes));
  *static_cast<char*>(host) = 7;
  auto inner = Capture(stream_, [&] {
    EXPECT_OK(aclrtMemcpyAsync(device, 1, host, 1, ACL_MEMCPY_DEFAULT, stream_));
    EXPECT_OK(aclrtMemcpyAsync(out.data(), 1, device, 1, ACL_MEMCPY_DEFAULT, stream_));
    EXPECT_OK(aclrtFree(device));
    EXPECT_OK(aclrtFreeHost(host));
  });
  const auto outer = Capture(stream_, [&] { EXPECT_OK(aclmdlRIExecuteAsync(inner, stream_)); });
  inner.reset();
  Replay(outer, stream_);
  EXPECT_EQ(out.Read(), Values{7});
}

TEST_P(Graphs, RefuseWhatACaptureCannotHold) {
  aclmdlRI none = nullptr;
  EXPECT_EQ(aclmdlRICaptureEnd(stream_, &none), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(aclmdlRICaptureBegin(stream_, static_cast<aclmdlRICaptureMode>(7)),
            ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"aclmdlRICaptureBegin", "mode", "7"}));
  const auto event = NewEvent();
  const auto graph = Capture(stream_, [&] {
    EXPECT_EQ(aclmdlRICaptureBegin(stream_, ACL_MODEL_RI_CAPTURE_MODE_RELAXED),
              ACL_ERROR_INVALID_PARAM);
    EXPECT_EQ(aclrtSynchronizeStream(stream_), ACL_ERROR_INVALID_PARAM);
    EXPECT_TRUE(ErrorMentions({"stream", "captured"}));
    EXPECT_OK(aclrtRecordEvent(event, stream_));
    EXPECT_EQ(aclrtSynchronizeEvent(event), ACL_ERROR_INVALID_PARAM);
    EXPECT_TRUE(ErrorMentions({"event", "open capture"}));
  });
  float milliseconds = 0;
  EXPECT_EQ(aclrtEventElapsedTime(&milliseconds, event, event), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"event", "recorded in a capture"}));
  const OnDevice other("sim:cores=3");
  EXPECT_EQ(aclmdlRIExecuteAsync(graph, nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"stream", "device"}));
}

aclmdlRI GraphBeingCapturedOn(aclrtStream stream) {
  aclmdlRICaptureStatus status = ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED;
  aclmdlRI graph = &status;
  EXPECT_OK(aclmdlRICaptureGetInfo(stream, &status, &graph));
  EXPECT_EQ(status, graph ? ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE : ACL_MODEL_RI_CAPTURE_STATUS_NONE);
  return graph;
}

TEST_P(Graphs, TakeInAStreamThatWaitsForTheirEvent) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {1}, {1}), two = Tensor::Of(ACL_FLOAT, {1}, {2});
  const auto side = NewStream();
  const auto fork = NewEvent(), join = NewEvent();
  Multiply(x, two, side);
  aclmdlRI promised = nullptr;
  const auto graph = Capture(stream_, [&] {
    promised = GraphBeingCapturedOn(stream_);
    Multiply(x, two, stream_);
    EXPECT_OK(aclrtRecordEvent(fork, stream_));
    EXPECT_EQ(GraphBeingCapturedOn(side), nullptr);
    EXPECT_OK(aclrtStreamWaitEvent(side, fork));
    EXPECT_EQ(GraphBeingCapturedOn(side), promised);
    Multiply(x, x, side);
    aclmdlRI none = nullptr;
    EXPECT_EQ(aclmdlRICaptureEnd(side, &none), ACL_ERROR_INVALID_PARAM);
    EXPECT_OK(aclrtRecordEvent(join, side));
    EXPECT_OK(aclrtStreamWaitEvent(stream_, join));
    Multiply(x, two, stream_);
  });
  EXPECT_EQ(promised, static_cast<aclmdlRI>(graph));
  EXPECT_OK(aclrtStreamWaitEvent(side, fork));  // The capture is over.
  EXPECT_EQ(GraphBeingCapturedOn(side), nullptr);
  EXPECT_OK(aclrtSynchronizeStream(side));
  EXPECT_EQ(x.Read(), Values{2});
  Replay(graph, stream_);
  EXPECT_EQ(x.Read(), Values{32});
}

TEST_P(Graphs, ReplayATaskGroupAsItWasLastUpdated) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {1}, {1}), two = Tensor::Of(ACL_FLOAT, {1}, {2});
  aclrtTaskGrp group = nullptr;
  EXPECT_EQ(aclmdlRICaptureTaskGrpBegin(stream_), ACL_ERROR_INVALID_PARAM);
  auto graph = Capture(stream_, [&] {
    Multiply(x, two, stream_);
    EXPECT_EQ(aclmdlRICaptureTaskGrpEnd(stream_, &group), ACL_ERROR_INVALID_PARAM);
    EXPECT_OK(aclmdlRICaptureTaskGrpBegin(stream_));
    Multiply(x, two, stream_);
    EXPECT_OK(aclmdlRICaptureTaskGrpEnd(stream_, &group));
    Multiply(x, two, stream_);
  });
  Replay(graph, stream_);
  EXPECT_EQ(x.Read(), Values{8});

  EXPECT_EQ(aclmdlRICaptureTaskUpdateEnd(nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_OK(aclmdlRICaptureTaskUpdateBegin(nullptr, group));
  Multiply(x, x, nullptr);
  EXPECT_EQ(aclmdlRIExecuteAsync(graph, nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_OK(aclmdlRICaptureTaskUpdateEnd(nullptr));
  Replay(graph, stream_);
  EXPECT_EQ(x.Read(), Values{512});
  graph.reset();
  EXPECT_EQ(aclmdlRICaptureTaskUpdateBegin(nullptr, group), ACL_ERROR_INVALID_PARAM);
}

TEST_P(Graphs, ReplayHostFunctionsAndSignalsInOrder) {
  struct Seen {
    Tensor x = Tensor::Of(ACL_FLOAT, {1}, {3});
    Values values;
  } seen;
  const auto look = [](void* argument) {
    auto* into = static_cast<Seen*>(argument);
    into->values.push_back(*static_cast<const float*>(into->x.data()));
  };
  const Tensor word = Tensor::Of(ACL_INT64, {1}, {0});
  const auto inner = Capture(stream_, [&] {
    EXPECT_OK(aclrtValueWait(word.data(), 1, ACL_STREAM_WAIT_VALUE_EQ, stream_));
    EXPECT_OK(aclrtValueWrite(word.data(), 0, 0, stream_));
    Multiply(seen.x, seen.x, stream_);
    EXPECT_OK(aclrtLaunchHostFunc(stream_, look, &seen));
  });
  const auto outer = Capture(stream_, [&] { EXPECT_OK(aclmdlRIExecuteAsync(inner, stream_)); });
  for (aclmdlRI graph : std::initializer_list<aclmdlRI>{inner, outer}) {
    EXPECT_EQ(aclmdlRIExecuteAsync(graph, stream_), ACL_ERROR_INVALID_PARAM);
    EXPECT_TRUE(ErrorMentions({"word", "expected 1, given 0"}));
    EXPECT_OK(aclrtValueWrite(word.data(), 1, 0, nullptr));
    Replay(graph, stream_);
  }
  EXPECT_EQ(seen.values, (Values{9, 81}));
}

INSTANTIATE_TEST_SUITE_P(On, Graphs, testing::Values("cpu", "sim"));

TEST(Replay, StillChecksIndices) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {2}, {5, 6}), out = Tensor::Of(ACL_FLOAT, {1}, {0});
  const Tensor index = Tensor::Of(ACL_INT64, {1}, {2});
  Launch launch = LAUNCH(aclnnIndexSelect, x, 0, index, out);
  const auto graph = Capture(nullptr, [&] { EXPECT_OK(launch.Submit()); });
  EXPECT_EQ(aclmdlRIExecuteAsync(graph, nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"IndexSelect", "index", "2"}));
  EXPECT_EQ(out.Read(), Values{0});
}

TEST(Replay, KeepsApartCallsThatDifferInOneThing) {
  // Each round makes the same calls on other tensors, with one number changed. The fills keep
  // the rounds from fusing.
  std::vector<Tensor> alone, fused;
  const Tensor table = Tensor::Of(ACL_FLOAT, {4}, {1, 2, 3, 4});
  const Tensor gap = Tensor::Of(ACL_FLOAT, {1}, {0});
  const auto graph = Capture(nullptr, [&] {
    for (const auto& [alpha, step, offset] :
         {std::tuple(2.0, 1, 0), {2.0, 1, 0}, {3.0, 1, 0}, {2.0, 2, 0}, {2.0, 1, 1}}) {
      Tensor y = table;
      y.layout = {{2}, {step}, offset};
      for (std::vector<Tensor>* results : {&alone, &fused}) {
        const Tensor x = Tensor::Of(ACL_FLOAT, {2}, {10.0 * static_cast<double>(results->size())});
        results->push_back(x);
        EXPECT_OK(LAUNCH(aclnnInplaceAdd, x, y, Scalar(alpha)).Submit());
        if (results == &fused) {
          EXPECT_OK(LAUNCH(aclnnInplaceMul, x, x).Submit());
        }
        EXPECT_OK(aclrtMemsetAsync(gap.data(), 4, 0, 4, nullptr));
      }
    }
  });
  EXPECT_OK(aclmdlRIExecuteAsync(graph, nullptr));
  const Values expected[] = {{2, 4}, {12, 14}, {23, 26}, {32, 36}, {44, 46}};
  for (size_t i = 0; const Values& sums : expected) {
    EXPECT_EQ(alone[i].Read(), sums);
    EXPECT_EQ(fused[i++].Read(), (Values{sums[0] * sums[0], sums[1] * sums[1]}));
  }
}

TEST(Replay, NamesWhichOfTwoLikeCallsFailed) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {2}, {5, 6}), out = Tensor::Of(ACL_FLOAT, {1}, {0});
  const Tensor good = Tensor::Of(ACL_INT64, {1}, {1}), bad = Tensor::Of(ACL_INT64, {1}, {2});
  const auto graph = Capture(nullptr, [&] {
    EXPECT_OK(LAUNCH(aclnnIndexSelect, x, 0, good, out).Submit());
    EXPECT_OK(LAUNCH(aclnnIndexSelect, x, 0, bad, out).Submit());
  });
  EXPECT_EQ(aclmdlRIExecuteAsync(graph, nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"node 1, IndexSelect", "index"}));
  EXPECT_EQ(out.Read(), Values{6});
}

}  // namespace
}  // namespace opsnn::test
