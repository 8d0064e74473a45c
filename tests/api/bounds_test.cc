// Nothing is read or written outside a block from aclrtMalloc or aclrtMallocHost, or in a freed
// one.
#include <random>

#include "aclnnop/aclnn_copy.h"
#include "aclnnop/aclnn_group_norm.h"
#include "aclnnop/aclnn_topk.h"
#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"
#include "support/call.h"
#include "support/host.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

Owned<aclTensor> View(void* data, const Layout& layout, aclDataType dtype = ACL_FLOAT) {
  return {Tensor{nullptr, dtype, layout}.Describe(data), aclDestroyTensor};
}

aclnnStatus Copy(aclTensor* to, const aclTensor* from) { return CALL(aclnnInplaceCopy, to, from); }

class Bounds : public testing::TestWithParam<const char*> {
 protected:
  ~Bounds() override {
    for (void* block : blocks_) EXPECT_OK(aclrtFree(block));
  }

  char* Allocate(size_t bytes) {
    void*& block = blocks_.emplace_back();
    EXPECT_OK(aclrtMalloc(&block, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    return static_cast<char*>(block);
  }

  void Free(void* block) {
    std::erase(blocks_, block);
    EXPECT_OK(aclrtFree(block));
  }

  aclnnStatus PlanCopy(aclTensor* to, const aclTensor* from, aclOpExecutor** executor) {
    return aclnnInplaceCopyGetWorkspaceSize(to, from, &bytes_, executor);
  }

  const ScopedSetting device_{"OPSNN_DEVICE", GetParam()};
  std::vector<float> host_ = std::vector<float>(256, 7);
  uint64_t bytes_ = 0;

 private:
  std::vector<void*> blocks_;
};
INSTANTIATE_TEST_SUITE_P(On, Bounds, testing::Values("cpu", "sim"));

TEST_P(Bounds, AViewThatLeavesItsBlockIsRefusedAndWritesNothing) {
  char* const block = Allocate(160);
  std::memset(block, 1, 160);
  EXPECT_TRUE(
      IsInvalid(Copy(View(block, {{256}}), View(host_.data(), {{256}})),
                {"InplaceCopy: dst", "aclrtMalloc block of 160 bytes", "1024 bytes from byte 0"}));
  const std::pair<int, Layout> outside[] = {
      {0, {{41}}},      {4, {{40}}},           {0, {{40}, {}, 1}}, {0, {{1}, {}, -1}},
      {0, {{2}, {-1}}}, {0, {{2}, {40}}},      {160, {{1}}},       {0, {{1}, {}, 1 << 20}},
      {8, {{4}, {-1}}}, {0, {{4, 2}, {11, 7}}}};
  for (const auto& [skip, layout] : outside) {
    const auto there = View(block + skip, layout), here = View(host_.data(), {layout.shape});
    EXPECT_TRUE(IsInvalid(Copy(there, here), {"dst", "block of 160 bytes"})) << skip;
    EXPECT_TRUE(IsInvalid(Copy(here, there), {"src", "block of 160 bytes"})) << skip;
  }
  EXPECT_EQ(std::count(block, block + 160, 1), 160);
  EXPECT_EQ(host_, std::vector<float>(256, 7));
}

// As a pool hands them out.
TEST_P(Bounds, AnyViewInsideIsTaken) {
  char* const block = Allocate(160);
  const std::pair<int, Layout> inside[] = {{0, {{40}}},         {156, {{1}}},
                                           {156, {{40}, {-1}}}, {160, {{40}, {}, -40}},
                                           {0, {{2}, {39}}},    {160, {{0, 9}}}};
  for (const auto& [skip, layout] : inside) {
    EXPECT_OK(Copy(View(block + skip, layout), View(host_.data(), {layout.shape}))) << skip;
  }
  EXPECT_OK(Copy(View(host_.data(), {{256}}), View(block + 156, {{256}, {0}})));
  EXPECT_EQ(host_, std::vector<float>(256, 7));
}

// Blocks of every size, coming and going, so that the index splits and reuses its tables.
TEST_P(Bounds, EachOfManyBlocksEndsAtItsOwnLastByte) {
  std::mt19937 random(1);
  std::vector<std::pair<char*, size_t>> live;
  for (int round = 0; round < 600; ++round) {
    const size_t size = round < 4 ? 128 * round : random() % (size_t{2} << random() % 23);
    live.emplace_back(Allocate(size), size);
    const auto chosen = live.begin() + random() % live.size();
    for (const auto& [block, bytes] : {live.back(), *chosen}) {
      for (const size_t left : {size_t{0}, std::min<size_t>(bytes, 1), random() % (bytes + 1)}) {
        char* const from = block + bytes - left;
        ASSERT_OK(aclrtMemset(from, SIZE_MAX, 0, left));
        ASSERT_TRUE(IsInvalid(aclrtMemset(from, SIZE_MAX, 0, left + 1),
                              {"block of " + std::to_string(bytes) + " bytes"}));
      }
    }
    if (random() % 4 == 0) continue;
    Free(chosen->first);
    live.erase(chosen);
  }
}

TEST_P(Bounds, AMemberOfALongListIsNamed) {
  Call call({&FusedAdam()}, std::vector<Dims>(40, {4}));
  call.tensor("expAvgsRef", 37).layout.offset = 65;
  EXPECT_TRUE(IsRefused(call, {"expAvgsRef[37]", "aclrtMalloc block"}, ACLNN_ERR_PARAM_INVALID,
                        Phase::kRun));
}

TEST_P(Bounds, CopiesAndFillsStayInsideHostBlocksToo) {
  void* pinned = nullptr;
  ASSERT_OK(aclrtMallocHost(&pinned, 160));
  constexpr aclrtMemcpyKind kKind = ACL_MEMCPY_DEFAULT;
  float* const host = host_.data();
  for (void* block : {pinned, static_cast<void*>(Allocate(160))}) {
    const std::string name = block == pinned ? "aclrtMallocHost block" : "aclrtMalloc block";
    EXPECT_TRUE(IsInvalid(Copy(View(block, {{41}}), View(host, {{41}})), {"dst", name}));
    EXPECT_TRUE(IsInvalid(aclrtMemcpy(block, 999, host, 161, kKind), {"dst", name, "161"}));
    EXPECT_TRUE(IsInvalid(aclrtMemcpyAsync(host, 999, block, 161, kKind, nullptr), {"src", name}));
    EXPECT_TRUE(IsInvalid(aclrtMemcpy2d(block, 40, host, 1, 1, 5, kKind), {"dst", name, "161"}));
    EXPECT_TRUE(IsInvalid(aclrtMemcpy2dAsync(host, 1, block, 40, 1, 5, kKind, nullptr), {"src"}));
    EXPECT_TRUE(IsInvalid(aclrtMemsetAsync(block, 999, 0, 161, nullptr), {"dst", name}));
    EXPECT_TRUE(IsInvalid(aclrtMemset(block, SIZE_MAX, 0, SIZE_MAX), {"dst", name}));
    EXPECT_OK(aclrtMemcpy(block, 999, host, 160, kKind));
    EXPECT_OK(aclrtMemcpy2d(block, 39, host, 4, 4, 5, kKind));
  }
  EXPECT_OK(aclrtFreeHost(pinned));
}

TEST_P(Bounds, ANewAddressIsCheckedAndSoIsACapturedCall) {
  const auto to = View(Allocate(160), {{40}});
  aclOpExecutor* executor = nullptr;
  ASSERT_OK(PlanCopy(to, View(host_.data(), {{40}}), &executor));
  EXPECT_OK(aclSetAclOpExecutorRepeatable(executor));
  EXPECT_OK(aclnnInplaceCopy(nullptr, 0, executor, nullptr));
  EXPECT_OK(aclSetTensorAddr(executor, 0, to, Allocate(156)));
  EXPECT_TRUE(IsInvalid(aclnnInplaceCopy(nullptr, 0, executor, nullptr), {"block of 156 bytes"}));
  Capture(nullptr, [&] {
    EXPECT_TRUE(IsInvalid(aclnnInplaceCopy(nullptr, 0, executor, nullptr), {"block of 156 bytes"}));
  });
  EXPECT_OK(aclSetTensorAddr(executor, 0, to, &host_[100]));
  EXPECT_OK(aclnnInplaceCopy(nullptr, 0, executor, nullptr));
  EXPECT_OK(aclrtSynchronizeStream(nullptr));
  EXPECT_OK(aclDestroyAclOpExecutor(executor));
}

TEST_P(Bounds, MemoryThatIsFreedAfterPhaseOneIsRefused) {
  for (const size_t size : {160, 4 << 20}) {
    char *first = Allocate(size), *second = Allocate(size);
    const auto to = View(first, {{40}});
    aclOpExecutor* executor = nullptr;
    ASSERT_OK(PlanCopy(to, View(host_.data(), {{40}}), &executor));
    EXPECT_OK(aclSetAclOpExecutorRepeatable(executor));
    for (char* block : {first, second}) {
      if (block == second) {
        EXPECT_OK(aclSetTensorAddr(executor, 0, to, block));
      }
      Free(block);
      EXPECT_TRUE(IsInvalid(aclnnInplaceCopy(nullptr, 0, executor, nullptr), {"dst", "freed"}));
    }
    EXPECT_OK(aclDestroyAclOpExecutor(executor));
  }
}

TEST_P(Bounds, AFreedPointerIsNotTakenForTheNextBlock) {
  char* const stale = Allocate(160);
  Free(stale);
  char* const next = Allocate(160);
  EXPECT_EQ(aclrtFree(stale), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(IsInvalid(aclrtMemset(stale, 4, 0, 4), {"dst", "freed block of 160 bytes"}));
  EXPECT_TRUE(IsInvalid(Copy(View(stale, {{4}}), View(next, {{4}})), {"dst", "freed"}));
}

using CpuBounds = Bounds;
INSTANTIATE_TEST_SUITE_P(On, CpuBounds, testing::Values("cpu"));

TEST_P(CpuBounds, AWorkspaceMustFitItsBlockAndHoldNoArgument) {
  char* const shared = Allocate(1 << 20);
  std::memset(shared, 0, 1 << 20);
  const auto run = [&](const auto& workspace_for) {
    aclOpExecutor* executor = nullptr;
    EXPECT_OK(aclnnTopkGetWorkspaceSize(View(shared, {{256}}), 2, 0, true, true,
                                        View(host_.data(), {{2}}),
                                        View(&host_[2], {{2}}, ACL_INT64), &bytes_, &executor));
    EXPECT_GT(bytes_, 0U);
    return aclnnTopk(workspace_for(bytes_), 1 << 30, executor, nullptr);
  };
  EXPECT_TRUE(
      IsInvalid(run([&](size_t bytes) { return Allocate(bytes - 1); }), {"workspace", "block"}));
  EXPECT_TRUE(IsInvalid(run([&](size_t) { return shared + 1023; }), {"workspace", "apart from x"}));
  EXPECT_OK(run([&](size_t bytes) { return Allocate(bytes); }));
  EXPECT_OK(run([&](size_t) { return shared + 1024; }));
}

// llama.cpp counts their elements as bytes, and its pool rounds that up to 128.
TEST_P(CpuBounds, GroupNormRunsWithOverlappingStatisticsThatDoNotFit) {
  Host x(ACL_FLOAT, {1, 32, 2}), out(ACL_FLOAT, {1, 32, 2});
  x.Set({1, 5});
  const auto normalize = [&](char* mean, char* rstd) {
    return CALL(aclnnGroupNorm, x, nullptr, nullptr, 1, 32, 2, 32, 0.0, out, View(mean, {{1, 32}}),
                View(rstd, {{1, 32}}));
  };
  char* const block = Allocate(128);
  EXPECT_TRUE(IsInvalid(normalize(Allocate(128), block + 32), {"rstd", "block of 128 bytes"}));
  std::memset(block + 128, 7, 32);  // The block's padding.
  EXPECT_OK(normalize(block, block + 32));
  EXPECT_EQ(std::count(block + 128, block + 160, 7), 32);
  for (int64_t i = 0; i < 64; ++i) EXPECT_NEAR(out[i], i % 2 == 0 ? -1 : 1, 1e-6);
}

TEST_P(CpuBounds, PackedWeightsTakeHalfAByteEach) {
  const auto multiply = [&](size_t bytes) {
    char* const weights = Allocate(bytes);
    std::memset(weights, 0, bytes);
    return CALL(aclnnWeightQuantBatchMatmulV2, View(host_.data(), {{1, 32}}, ACL_FLOAT16),
                View(weights, {{32, 4}, {1, 32}}, ACL_INT4),
                View(host_.data(), {{1, 4}}, ACL_FLOAT16), nullptr, nullptr, nullptr, nullptr, 0,
                View(&host_[100], {{1, 4}}, ACL_FLOAT16));
  };
  EXPECT_OK(multiply(64));
  EXPECT_TRUE(IsInvalid(multiply(63), {"w: ", "block of 63 bytes", "given 64 bytes"}));
}

}  // namespace
}  // namespace opsnn::test
