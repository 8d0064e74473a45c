// Ranges of addresses, and the pieces of memory that are mapped into them.
#include "acl/acl.h"
#include "support/launch.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

constexpr size_t kPiece = 2 << 20;
constexpr aclrtPhysicalMemProp kProperties{};

class VirtualMemory : public testing::Test {
 protected:
  void SetUp() override {
    void* address = nullptr;
    ASSERT_OK(aclrtReserveMemAddress(&address, 3 * kPiece, 0, nullptr, 0));
    range_ = static_cast<char*>(address);
    for (auto* piece : {&first_, &second_}) {
      ASSERT_OK(aclrtMallocPhysical(piece, kPiece, &kProperties, 0));
    }
  }
  void TearDown() override {
    EXPECT_OK(aclrtFreePhysical(first_));
    EXPECT_OK(aclrtReleaseMemAddress(range_));
  }

  const OnDevice device_{"cpu"};
  char* range_ = nullptr;
  aclrtDrvMemHandle first_ = nullptr, second_ = nullptr;
};

TEST_F(VirtualMemory, APieceKeepsItsContentsWhereverItIsMapped) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(range_) % kPiece, 0u);
  ASSERT_OK(aclrtMapMem(range_, kPiece, 0, first_, 0));
  ASSERT_OK(aclrtMapMem(range_ + kPiece, kPiece, 0, second_, 0));
  EXPECT_OK(aclrtMemset(range_, 2 * kPiece, 1, 2 * kPiece));
  range_[kPiece - 1] = 2;
  ASSERT_OK(aclrtUnmapMem(range_));
  ASSERT_OK(aclrtMapMem(range_ + 2 * kPiece, kPiece, 0, first_, 0));
  EXPECT_EQ(range_[2 * kPiece], 1);
  EXPECT_EQ(range_[3 * kPiece - 1], 2);

  EXPECT_OK(aclrtFreePhysical(second_));
  EXPECT_EQ(range_[kPiece], 1);
  EXPECT_EQ(aclrtFreePhysical(second_), ACL_ERROR_INVALID_PARAM);
  EXPECT_OK(aclrtUnmapMem(range_ + kPiece));
  EXPECT_OK(aclrtUnmapMem(range_ + 2 * kPiece));
}

TEST_F(VirtualMemory, RefusesWhatDoesNotFit) {
  const auto refused = [](aclError status, const char* argument) {
    return status == ACL_ERROR_INVALID_PARAM && ErrorMentions({argument});
  };
  ASSERT_OK(aclrtMapMem(range_ + kPiece, kPiece, 0, first_, 0));
  EXPECT_TRUE(refused(aclrtMapMem(range_, kPiece, 0, first_, 0), "handle:"));
  EXPECT_TRUE(refused(aclrtMapMem(range_, kPiece, 0, range_, 0), "handle:"));
  EXPECT_TRUE(refused(aclrtMapMem(range_, kPiece / 2, 0, second_, 0), "size:"));
  EXPECT_TRUE(refused(aclrtMapMem(range_, kPiece, kPiece, second_, 0), "offset:"));
  for (const size_t at : {size_t{1}, kPiece / 2, kPiece, 3 * kPiece / 2, 5 * kPiece / 2}) {
    EXPECT_TRUE(refused(aclrtMapMem(range_ + at, kPiece, 0, second_, 0), "address:")) << at;
  }
  EXPECT_TRUE(refused(aclrtUnmapMem(range_), "address:"));
  EXPECT_TRUE(refused(aclrtReleaseMemAddress(range_), "in use"));
  EXPECT_TRUE(refused(aclrtReleaseMemAddress(range_ + kPiece), "address:"));
  EXPECT_OK(aclrtUnmapMem(range_ + kPiece));
  EXPECT_OK(aclrtFreePhysical(second_));

  void* other = nullptr;
  EXPECT_TRUE(refused(aclrtMallocPhysical(&other, 1, &kProperties, 0), "size:"));
  EXPECT_TRUE(refused(aclrtReserveMemAddress(&other, 1, 3, nullptr, 0), "alignment:"));
  EXPECT_EQ(aclrtMallocPhysical(&other, size_t{1} << 50, &kProperties, 0),
            ACL_ERROR_RT_MEMORY_ALLOCATION);
  EXPECT_EQ(aclrtReserveMemAddress(&other, SIZE_MAX, 0, nullptr, 0),
            ACL_ERROR_RT_MEMORY_ALLOCATION);
  size_t granularity = 0;
  EXPECT_EQ(aclrtMemGetAllocationGranularity(&kProperties, ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED,
                                             &granularity),
            ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  const OnDevice simulator("sim");
  EXPECT_EQ(aclrtReserveMemAddress(&other, 1, 0, nullptr, 0), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
}

}  // namespace
}  // namespace opsnn::test
