// What only the fake runtime lets a test see or cause.
#include <sys/mman.h>

#include "controls.h"
#include "cuda/fixtures.h"
#include "opsnn/cuda.h"
#include "opsnn/elementwise.h"
#include "opsnn/reductions.h"

namespace opsnn::test {
namespace {

using Fake = OnCuda;

int64_t LaunchesOf(const Call& call) {
  const int64_t before = fakeLaunchCount();
  EXPECT_OK(Repeatable(call).Run());
  return fakeLaunchCount() - before;
}

// The list of GPUs is kept once it is known, so each of these needs a process that has none yet.
TEST(NoGpuDeathTest, TheErrorHasCudasText) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto open_twice = [](cudaError_t error) {
    fakeFailNext("cudaGetDeviceCount", error);
    aclrtContext context = nullptr;
    const aclError status = opsnnCreateContext(&context, "cuda");
    std::fputs(aclGetRecentErrMsg(), stderr);
    _exit(status == ACL_ERROR_RT_INVALID_DEVICEID ? opsnnCreateContext(&context, "cuda") : 1);
  };
#ifdef __x86_64__  // Under qemu-user a program cannot start itself again.
  EXPECT_EXIT(open_twice(cudaErrorNoDevice), testing::ExitedWithCode(0),
              "needs an NVIDIA GPU and its driver: the fake runtime's text .cudaError100.");
#else
  static_cast<void>(open_twice);
  GTEST_SKIP();
#endif
}

#ifdef __x86_64__
template <class Test>
void InAFreshProcess(const Test& test) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((test(), _exit(testing::Test::HasFailure() ? 1 : 0)), testing::ExitedWithCode(0), "");
}

TEST(FreshGpuDeathTest, WorkOnOneGpuMakesNoContextOnAnother) {
  InAFreshProcess([] {
    {
      const OnDevice second("cuda:1");
      EXPECT_TRUE(MatchesReference(Call({&FusedAdam()}, {{9}})));
    }
    EXPECT_TRUE(fakeHasContext(1));
    EXPECT_FALSE(fakeHasContext(0));
    EXPECT_EQ(fakeCurrentContext(), -1);

    cudaSetDevice(0);
    const OnDevice second("cuda:1");
    EXPECT_TRUE(MatchesReference(Call({&FusedAdam()}, {{9}})));
    EXPECT_EQ(fakeCurrentContext(), 0);
  });
}

TEST(FreshGpuDeathTest, OneWithoutKernelsIsRefusedWhenItIsOpened) {
  InAFreshProcess([] {
    aclrtContext context = nullptr;
    aclrtStream stream = nullptr;
    fakeSetCapability(0, 75);
    EXPECT_EQ(opsnnCreateContext(&context, "cuda"), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
    EXPECT_TRUE(ErrorMentions({"cuda:0", "compute capability 8.0 or 9.0", "given one of 7.5"}));
    EXPECT_EQ(opsnnAdoptCudaStream(&stream, 0, nullptr), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
    EXPECT_FALSE(fakeHasContext(0));

    fakeSetCapability(0, 86);
    fakeSetCapability(1, 120);
    for (const char* name : {"cuda:0", "cuda:1"}) EXPECT_OK(opsnnCreateContext(&context, name));
  });
}
#endif

TEST_F(Fake, AGpuThatCannotBeChosenIsNotReplacedByAnother) {
  cudaSetDevice(0);
  const OnDevice second("cuda:1");
  void* memory = nullptr;
  fakeFailNext("cudaSetDevice", cudaErrorMemoryAllocation);
  EXPECT_EQ(aclrtMalloc(&memory, 8, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_MEMORY_ALLOCATION);
  EXPECT_TRUE(ErrorMentions({"cudaSetDevice failed"}));
}

TEST_F(Fake, ItsMemoryHasBoundsAndIsNotForTheHost) {
  Call call({&FusedAdam()}, {{4}});
  call.tensor("gradsRef").layout.offset = 1000;
  EXPECT_TRUE(
      IsRefused(call, {"gradsRef[0]", "aclrtMalloc block"}, ACLNN_ERR_PARAM_INVALID, Phase::kRun));
  call.tensor("gradsRef").layout.offset = 0;
  for (const char* device : {"cpu", "sim"}) {
    const OnDevice host(device);
    EXPECT_TRUE(IsInvalid(Repeatable(call).Run(), {"paramsRef[0]", device, "given a GPU's"}));
    EXPECT_EQ(aclrtMemset(call.tensor("gradsRef").data(), 4, 0, 4), ACL_ERROR_INVALID_PARAM);
    EXPECT_TRUE(ErrorMentions({"dst", "given a GPU's"}));
  }
}

TEST_F(Fake, OneLaunchCoversManyTensors) {
  const auto of = [](const char* name, size_t tensors) {
    return Call({&Formula(name)}, std::vector<Dims>(tensors, {5}));
  };
  EXPECT_EQ(LaunchesOf(of("ForeachMulScalarV2", 70)), 1);
  EXPECT_EQ(LaunchesOf(of("ForeachMulScalarV2", 140)), 2);
  // One to prepare, and one to advance the counters.
  EXPECT_EQ(LaunchesOf(of("AdamStep", 50)), 1 + 1 + 1);
  EXPECT_EQ(LaunchesOf(of("AdamStep", 192)), 2 + 4 + 1);
  EXPECT_EQ(LaunchesOf(Call({&Formula("Mul")}, {{0}})), 0);
}

// Lends GPU 0 more address space than there is memory. Only the pages that are touched exist.
class Sparse {
 public:
  explicit Sparse(size_t bytes)
      : bytes_(bytes),
        start_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (start_ == MAP_FAILED) throw std::bad_alloc();
    fakeLend(start_, bytes);
  }
  ~Sparse() {
    fakeLend(start_, 0);
    munmap(start_, bytes_);
  }

  Tensor View(const Layout& layout) const {
    return {std::make_shared<Buffer>(start_, bytes_), ACL_FLOAT, layout};
  }
  float& operator[](int64_t element) const { return static_cast<float*>(start_)[element]; }

 private:
  size_t bytes_;
  void* start_;
};

TEST_F(Fake, IndicesHave64Bits) {
  constexpr int64_t kSize = (int64_t{1} << 32) + 16384 + 3;
  const Sparse memory((kSize + 2) * sizeof(float));
  const Tensor three = Tensor::Of(ACL_FLOAT, {}, {3}), norm = Tensor::Of(ACL_FLOAT, {}, {0});
  fakeRunLastBlocks(3);
  // Dense, and then strided for being off by one element.
  for (const int64_t offset : {0, 1}) {
    const int64_t end = kSize + offset;
    for (const int64_t at : {end - 4000, end - 1, end}) memory[at] = 2;
    const std::vector<Tensor> x = {memory.View({{kSize}, {}, offset})};
    EXPECT_OK(CALL(aclnnForeachMulScalar, x, three, x));
    EXPECT_EQ(memory[end - 4000], 6);
    EXPECT_EQ(memory[end - 1], 6);
    EXPECT_EQ(memory[end], 2);
  }
  fakeRunLastBlocks(0);

  memory[0] = 8;
  const std::vector<Tensor> ends = {memory.View({{2}, {kSize}})};
  EXPECT_OK(CALL(aclnnForeachNorm, ends, Scalar(2.0), std::vector{norm}));
  EXPECT_EQ(norm.Read(), Values{10});
}

// Large enough that a block takes several tiles, and that a norm has more totals than threads.
TEST_F(Fake, BlocksOfSeveralTilesCoverEachElementOnce) {
  constexpr int64_t kSize = 2 * 4096 * 2048 + 2048 + 11;
  const Sparse memory((kSize + 1) * sizeof(float));
  const std::vector<Tensor> x = {memory.View({{kSize}})};
  fakeRunLastBlocks(20);
  EXPECT_OK(CALL(aclnnForeachAddScalarV2, x, Scalar(1.0), x));
  fakeRunLastBlocks(0);
  const int64_t covered = 19 * 2 * 2048 + 2048 + 11;
  EXPECT_EQ(std::count(&memory[kSize - covered], &memory[kSize], 1), covered);
  EXPECT_EQ(memory[kSize - covered - 1] + memory[kSize], 0);

  constexpr int64_t kPart = 260 * 2048;
  std::fill_n(&memory[0], kPart, -2);
  const std::vector<Tensor> norm = {Tensor::Of(ACL_FLOAT, {}, {0})};
  const std::vector<Tensor> part = {memory.View({{kPart}})};
  EXPECT_OK(CALL(aclnnForeachNorm, part, Scalar(1.0), norm));
  EXPECT_EQ(norm[0].Read(), Values{2 * kPart});
}

class Adopted : public OnCuda {
 protected:
  Adopted() { cudaStreamCreateWithFlags(&theirs_, cudaStreamNonBlocking); }
  ~Adopted() override {
    EXPECT_OK(aclrtDestroyStream(ours_));
    cudaStreamDestroy(theirs_);
  }

  cudaStream_t theirs_ = nullptr;
  aclrtStream ours_ = nullptr;
};

TEST_F(Adopted, AStepCanBeCapturedAndReplayed) {
  Call call({&Formula("AdamStep")}, {{40}, {3}}), eager({&Formula("AdamStep")}, {{40}, {3}});
  const Snapshot before(call);
  {
    Repeatable launch(call);
    fakeBeginCapture(theirs_);
    EXPECT_OK(opsnnAdoptCudaStream(&ours_, 0, theirs_));
    EXPECT_OK(launch.Submit(ours_));
    fakeEndCapture();
    EXPECT_OK(aclrtSynchronizeStream(ours_));
    EXPECT_TRUE(before.IsCurrent());

    for (const double overflow : {0, 1, 0}) {
      for (Call* each : {&call, &eager}) each->Set("foundInfOptional", {overflow});
      fakeReplay(theirs_);
      cudaStreamSynchronize(theirs_);
      EXPECT_OK(Repeatable(eager).Run());
    }
  }
  EXPECT_FALSE(before.IsCurrent());
  for (const char* name : {"paramsRef", "expAvgSqsRef", "stepsRef"}) {
    EXPECT_EQ(call.tensor(name).Read(), eager.tensor(name).Read()) << name;
  }
}

TEST_F(Adopted, TheNextLaunchReportsAFaultThatNobodyWaitedFor) {
  EXPECT_OK(opsnnAdoptCudaStream(&ours_, 0, theirs_));
  Call call({&Formula("AdamStep")}, {{4}});
  call.Set("stepsRef", {-1});
  Repeatable launch(call);
  EXPECT_OK(launch.Submit(ours_));
  cudaStreamSynchronize(theirs_);
  EXPECT_TRUE(IsInvalid(launch.Submit(ours_), {"stepsRef[0]", "given -1"}));
}

TEST_F(Fake, ACudaFailureComesBackWithCudasText) {
  const Call call({&FusedAdam()}, {{4}});
  Repeatable launch(call);
  for (const char* function : {"cudaLaunchKernel", "cudaPointerGetAttributes"}) {
    fakeFailNext(function, cudaErrorLaunchFailure);
    EXPECT_EQ(launch.Submit(), ACLNN_ERR_INNER);
    EXPECT_TRUE(ErrorMentions({"FusedAdam", function, "the fake runtime's text", "cudaError719"}));
  }
  fakeFailNext("cudaStreamSynchronize", cudaErrorLaunchFailure);
  EXPECT_EQ(aclrtSynchronizeStream(nullptr), ACL_ERROR_INTERNAL_ERROR);
  EXPECT_TRUE(ErrorMentions({"cudaStreamSynchronize failed", "cudaError719"}));
  aclrtStream stream = nullptr;
  fakeFailNext("cudaStreamCreateWithFlags", cudaErrorMemoryAllocation);
  EXPECT_EQ(aclrtCreateStream(&stream), ACL_ERROR_RT_MEMORY_ALLOCATION);
  EXPECT_OK(launch.Run());
}

TEST_F(Fake, TensorsOnTwoGpusAreRefused) {
  Call call({&FusedAdam()}, {{4}, {4}});
  {
    const OnDevice other("cuda:1");
    call.tensor("gradsRef", 1) = Tensor::Of(ACL_FLOAT, {4}, {1});
  }
  EXPECT_TRUE(IsRefused(call, {"gradsRef[1]", "memory of cuda:0", "given memory of cuda:1"},
                        ACLNN_ERR_PARAM_INVALID, Phase::kRun));
}

TEST(FakeDefault, TheEnvironmentAndSetDeviceChooseAGpuAndLeaveCudasOwnChoice) {
  const ScopedSetting setting("OPSNN_DEVICE", "cuda");
  uint32_t count = 0;
  EXPECT_OK(aclrtGetDeviceCount(&count));
  EXPECT_EQ(count, 2U);
  EXPECT_EQ(aclrtSetDevice(2), ACL_ERROR_RT_INVALID_DEVICEID);
  EXPECT_TRUE(ErrorMentions({"expected a GPU from 0 to 1, given 2"}));
  for (const int32_t id : {1, 0}) {
    EXPECT_OK(aclrtSetDevice(id));
    int32_t ours = -1, cudas = -1;
    EXPECT_OK(aclrtGetDevice(&ours));
    EXPECT_TRUE(MatchesReference(Call({&FusedAdam()}, {{9}})));
    cudaGetDevice(&cudas);
    EXPECT_EQ(ours, id);
    EXPECT_EQ(cudas, 0);
  }
}

TEST_F(Fake, OtherDevicesWaitForItsEventsAndKeepTheirOwnClocks) {
  const Tensor x = Tensor::Of(ACL_FLOAT, {1}, {3});
  const auto on_gpu = NewEvent(), elsewhere = NewEvent();
  double expected = 3;
  for (const char* device : {"cpu", "sim"}) {
    EXPECT_OK(LAUNCH(aclnnMul, x, x, x).Submit());
    EXPECT_OK(aclrtRecordEvent(on_gpu, nullptr));
    {
      const OnDevice other(device);
      EXPECT_OK(aclrtStreamWaitEvent(nullptr, on_gpu));
      EXPECT_OK(aclrtRecordEvent(elsewhere, nullptr));
      EXPECT_OK(aclrtSynchronizeStream(nullptr));
    }
    EXPECT_EQ(x.Read(), Values{expected *= expected});
    float milliseconds = 0;
    EXPECT_TRUE(
        IsInvalid(aclrtEventElapsedTime(&milliseconds, on_gpu, elsewhere), {"same device"}));
    EXPECT_TRUE(
        IsInvalid(aclrtEventElapsedTime(&milliseconds, elsewhere, on_gpu), {"same device"}));
  }
}

}  // namespace
}  // namespace opsnn::test
