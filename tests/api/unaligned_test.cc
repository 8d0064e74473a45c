// Data at addresses that are no multiple of its element size, as in weights mapped from a file.
#include <gtest/gtest.h>

#include <cstring>
#include <vector>

#include "acl/acl.h"
#include "opsnn/optimizers.h"

namespace {

constexpr int64_t kLength = 67;

class Unaligned : public testing::Test {
 protected:
  // A list of one fp32 tensor that starts `at` bytes into the file.
  aclTensorList* List(size_t at, int64_t length, int64_t stride, float value) {
    for (int64_t i = 0; i < length; ++i) std::memcpy(&file_[at + 4 * i * stride], &value, 4);
    const aclTensor* tensor =
        aclCreateTensor(&length, 1, ACL_FLOAT, &stride, 0, ACL_FORMAT_ND, nullptr, 0, &file_[at]);
    return lists_.emplace_back(aclCreateTensorList(&tensor, 1));
  }

  // A first step of Adam, which moves each weight from 1 to 0.9.
  aclnnStatus Step(int64_t stride, size_t gradient_at) {
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    const aclnnStatus planned = aclnnFusedAdamGetWorkspaceSize(
        List(1, kLength, stride, 1), List(gradient_at, kLength, stride, 0.5F),
        List(2002, kLength, 1, 0), List(3003, kLength, 1, 0), nullptr, List(4001, 1, 1, 0), nullptr,
        nullptr, 0.1, 0.9, 0.999, 0, 1e-8, false, false, &size, &executor);
    if (planned != ACLNN_SUCCESS) return planned;
    const aclnnStatus status = aclnnFusedAdam(nullptr, size, executor, nullptr);
    EXPECT_EQ(aclrtSynchronizeStream(nullptr), ACL_SUCCESS);
    return status;
  }

  void ExpectStepped(int64_t stride) {
    for (int64_t i = 0; i < kLength; ++i) {
      float weight = 0;
      std::memcpy(&weight, &file_[1 + 4 * i * stride], 4);
      EXPECT_NEAR(weight, 0.9, 1e-6) << "element " << i;
    }
  }

  void TearDown() override {
    for (const aclTensorList* list : lists_) aclDestroyTensorList(list);
  }

 private:
  std::vector<char> file_ = std::vector<char>(4096);
  std::vector<aclTensorList*> lists_;
};

TEST_F(Unaligned, DenseTensorsAreStepped) {
  ASSERT_EQ(Step(1, 1003), ACLNN_SUCCESS);
  ExpectStepped(1);
}

TEST_F(Unaligned, InterleavedViewsAreToldApartToTheByte) {
  // Weights take bytes 1 to 4 of every 12.
  for (const size_t apart : {5, 7, 9}) {
    ASSERT_EQ(Step(3, apart), ACLNN_SUCCESS) << aclGetRecentErrMsg();
    ExpectStepped(3);
  }
  for (const size_t sharing : {0, 4, 10}) EXPECT_EQ(Step(3, sharing), ACLNN_ERR_PARAM_INVALID);
}

}  // namespace
