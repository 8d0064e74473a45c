// On sim a program that forgets to wait, or to initialise, finds out.
#include <cmath>
#include <thread>

#include "opsnn/elementwise.h"
#include "opsnn/linalg.h"
#include "sim/fixtures.h"

namespace opsnn::test {
namespace {

class Streams : public testing::Test {
 protected:
  void Fill(char value, aclrtStream stream) {
    EXPECT_OK(aclrtMemsetAsync(&source_, 1, value, 1, stream));
  }
  void Copy(aclrtStream stream) {
    EXPECT_OK(aclrtMemcpyAsync(&copy_, 1, &source_, 1, ACL_MEMCPY_DEFAULT, stream));
  }

  const OnDevice sim_{"sim"};
  char source_ = 0, copy_ = 0;  // They outlive the streams, which finish their work.
  Owned<void> first_ = NewStream(), second_ = NewStream(), event_ = NewEvent();
};

TEST_F(Streams, AnOperatorRunsOnlyWhenItsOwnStreamIsSynchronised) {
  for (aclrtStream stream : {first_.get(), aclrtStream()}) {
    const Call call({&ApplyAdadelta()}, {{100}});
    const Snapshot before(call);
    EXPECT_TRUE(MatchesReference(call, [&] {
      EXPECT_OK(Executor(call).Submit(stream));
      EXPECT_OK(aclrtSynchronizeStream(second_));
      EXPECT_TRUE(before.IsCurrent());  // Read with aclrtMemcpy, which does not wait.
      return aclrtSynchronizeStream(stream);
    }));
  }
}

TEST_F(Streams, ACallThatFallsBackToTheCpuKeepsItsPlace) {
  const OnDevice tiny("sim:ub_bytes=2048");  // No buffer of it holds the matrix.
  const auto stream = NewStream();
  const auto diagonal = [](double value) {
    Values values(1600);
    for (size_t i = 0; i < values.size(); i += 41) values[i] = value;
    return values;
  };
  const auto matrix = [&](double value) {
    return Tensor::Of(ACL_FLOAT, {40, 40}, diagonal(value));
  };
  const Tensor x = matrix(2), y = matrix(1), z = matrix(1);
  Launch square = LAUNCH(aclnnMul, x, x, y);
  Launch invert = LAUNCH(aclnnInverse, y, z);
  Launch last = LAUNCH(aclnnMul, x, z, y);
  EXPECT_EQ(Json::parse(invert.Explanation())["on_cpu"].size(), 1U);
  for (Launch* launch : {&square, &invert, &last}) EXPECT_OK(launch->Submit(stream));
  EXPECT_EQ(z.Read(), diagonal(1));
  EXPECT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(z.Read(), diagonal(0.25));
  EXPECT_EQ(y.Read(), diagonal(0.5));
}

TEST_F(Streams, InputsAreReadWhenTheWorkRuns) {
  Call call({&FusedAdam()}, {{100}});
  EXPECT_OK(Executor(call).Submit(first_));
  call.Set("gradsRef", {0.25});
  call.Set("stateSteps", {7});
  EXPECT_TRUE(MatchesReference(call, [&] { return aclrtSynchronizeStream(first_); }));
}

TEST_F(Streams, FreshMemoryIsPoisoned) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
    void* memory = nullptr;
    EXPECT_OK(aclrtMalloc(&memory, 400, ACL_MEM_MALLOC_HUGE_FIRST));
    Call call({&FusedAdam(), dtype}, {{100}});
    call.tensor("expAvgsRef").buffer = std::make_shared<Buffer>(memory, 400);
    EXPECT_TRUE(Runs(call));
    for (const double weight : call.tensor("paramsRef").Read()) EXPECT_TRUE(std::isnan(weight));
    EXPECT_OK(aclrtFree(memory));
  }
}

TEST_F(Streams, CopiesAndFillsWaitAndRunInOrder) {
  Fill(1, first_);
  Copy(first_);
  Fill(2, first_);
  EXPECT_EQ(source_ + copy_, 0);
  EXPECT_OK(aclrtSynchronizeDevice());
  EXPECT_EQ(copy_, 1);
  EXPECT_EQ(source_, 2);
}

TEST_F(Streams, AnEventCompletesOnlyTheWorkBeforeIt) {
  Fill(1, first_);
  EXPECT_OK(aclrtRecordEvent(event_, first_));
  Fill(2, first_);
  EXPECT_OK(aclrtSynchronizeEvent(event_));
  EXPECT_EQ(source_, 1);
}

TEST_F(Streams, WithoutAnEventAnotherStreamSeesOldData) {
  Fill(1, first_);
  Copy(second_);
  EXPECT_OK(aclrtSynchronizeStream(second_));
  EXPECT_EQ(copy_, 0);
}

TEST_F(Streams, AWaitHoldsForTheRecordingThatItSaw) {
  Fill(1, first_);
  EXPECT_OK(aclrtRecordEvent(event_, first_));
  EXPECT_OK(aclrtStreamWaitEvent(second_, event_));
  Copy(second_);
  // The same event the other way round must not make a cycle.
  EXPECT_OK(aclrtRecordEvent(event_, second_));
  EXPECT_OK(aclrtStreamWaitEvent(first_, event_));
  Fill(2, first_);
  EXPECT_EQ(source_, 0);
  EXPECT_OK(aclrtSynchronizeStream(first_));
  EXPECT_EQ(copy_, 1);
  EXPECT_EQ(source_, 2);
}

TEST_F(Streams, ALongChainOfWaitsEnds) {
  Fill(1, first_);
  for (int i = 0; i < 50000; ++i) {
    ASSERT_EQ(aclrtRecordEvent(event_, first_), ACL_SUCCESS);
    ASSERT_EQ(aclrtStreamWaitEvent(second_, event_), ACL_SUCCESS);
    std::swap(first_, second_);
  }
  EXPECT_OK(aclrtSynchronizeStream(first_));
  EXPECT_EQ(source_, 1);
}

TEST_F(Streams, PollingEnds) {
  Fill(1, first_);
  for (const auto expected : {ACL_STREAM_STATUS_NOT_READY, ACL_STREAM_STATUS_COMPLETE}) {
    aclrtStreamStatus status = ACL_STREAM_STATUS_RESERVED;
    EXPECT_OK(aclrtStreamQuery(first_, &status));
    EXPECT_EQ(status, expected);
  }
  EXPECT_EQ(source_, 1);

  Fill(2, first_);
  EXPECT_OK(aclrtRecordEvent(event_, first_));
  for (const auto expected :
       {ACL_EVENT_RECORDED_STATUS_NOT_READY, ACL_EVENT_RECORDED_STATUS_COMPLETE}) {
    aclrtEventRecordedStatus status{};
    EXPECT_OK(aclrtQueryEventStatus(event_, &status));
    EXPECT_EQ(status, expected);
  }
  EXPECT_EQ(source_, 2);
}

TEST_F(Streams, FreeingMemoryOrAStreamFinishesPendingWork) {
  for (const char* freed_on : {"sim", "cpu"}) {
    void* memory = nullptr;
    EXPECT_OK(aclrtMalloc(&memory, 1, ACL_MEM_MALLOC_HUGE_FIRST));
    EXPECT_OK(aclrtMemsetAsync(memory, 1, freed_on[0], 1, first_));
    EXPECT_OK(aclrtMemcpyAsync(&copy_, 1, memory, 1, ACL_MEMCPY_DEVICE_TO_HOST, first_));
    const OnDevice other(freed_on);
    EXPECT_OK(aclrtFree(memory));
    EXPECT_EQ(copy_, freed_on[0]);
  }

  Fill(3, NewStream());
  EXPECT_EQ(source_, 3);
}

TEST_F(Streams, AFaultInTheDataIsReportedOnceByTheNextSynchronisation) {
  Call call({&FusedAdam()}, {{100}});
  call.Set("stateSteps", {-1});
  const Snapshot before(call);
  EXPECT_OK(Executor(call).Submit(first_));
  EXPECT_OK(aclrtSynchronizeStream(second_));
  EXPECT_TRUE(IsInvalid(aclrtSynchronizeStream(first_), {"FusedAdam", "stateSteps"}));
  EXPECT_TRUE(before.IsCurrent());
  EXPECT_OK(aclrtSynchronizeStream(first_));
}

TEST_F(Streams, AFaultMetWhileFreeingIsKeptForTheSynchronisation) {
  {
    Call call({&FusedAdam()}, {{100}});
    call.Set("stateSteps", {-1});
    EXPECT_OK(Executor(call).Submit(first_));
  }
  EXPECT_TRUE(IsInvalid(aclrtSynchronizeDevice(), {"FusedAdam", "stateSteps"}));
}

TEST_F(Streams, ACpuStreamRunsAtOnceBesideASimStream) {
  Fill(1, first_);
  EXPECT_OK(aclrtRecordEvent(event_, first_));
  const OnDevice cpu("cpu");
  Fill(2, nullptr);
  EXPECT_EQ(source_, 2);
  EXPECT_OK(aclrtStreamWaitEvent(nullptr, event_));
  Copy(nullptr);
  EXPECT_EQ(copy_, 1);
}

TEST_F(Streams, TheStreamDecidesTheDevice) {
  const OnDevice cpu("cpu");
  const Call call({&ApplyAdadelta()}, {{100}});
  const Snapshot before(call);
  EXPECT_OK(Executor(call).Submit(first_));
  EXPECT_TRUE(before.IsCurrent());
  EXPECT_TRUE(MatchesReference(call, [&] { return aclrtSynchronizeStream(first_); }));
}

TEST_F(Streams, ThreadsUseDevicesOfTheirOwn) {
  std::vector<std::jthread> threads;
  for (const char* name : {"sim", "cpu", "sim:cores=2"}) {
    threads.emplace_back([name] {
      const OnDevice device(name);
      for (int i = 0; i < 20; ++i) EXPECT_TRUE(MatchesReference(Call({&FusedAdam()}, {{99}, {3}})));
    });
  }
}

}  // namespace
}  // namespace opsnn::test
