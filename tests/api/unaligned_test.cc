// Data at addresses that are no multiple of its element size, as in weights mapped from a file.
#include <cstring>

#include "opsnn/optimizers.h"
#include "support/launch.h"

namespace opsnn::test {
namespace {

constexpr int64_t kLength = 67;

class Unaligned : public testing::Test {
 protected:
  // A list of one fp32 tensor that starts `at` bytes into the file.
  std::vector<Tensor> List(size_t at, int64_t length, int64_t stride, float value) {
    for (int64_t i = 0; i < length; ++i) std::memcpy(&file_[at + 4 * i * stride], &value, 4);
    return {Tensor::At(&file_[at], ACL_FLOAT, {{length}, {stride}})};
  }

  // A first step of Adam, which moves each weight from 1 to 0.9.
  aclnnStatus Step(int64_t stride, size_t gradient_at) {
    return CALL(aclnnFusedAdam, List(1, kLength, stride, 1),
                List(gradient_at, kLength, stride, 0.5F), List(2002, kLength, 1, 0),
                List(3003, kLength, 1, 0), nullptr, List(4001, 1, 1, 0), nullptr, nullptr, 0.1, 0.9,
                0.999, 0, 1e-8, false, false);
  }

  void ExpectStepped(int64_t stride) {
    for (int64_t i = 0; i < kLength; ++i) {
      float weight = 0;
      std::memcpy(&weight, &file_[1 + 4 * i * stride], 4);
      EXPECT_NEAR(weight, 0.9, 1e-6) << "element " << i;
    }
  }

 private:
  std::vector<char> file_ = std::vector<char>(4096);
};

TEST_F(Unaligned, DenseTensorsAreStepped) {
  ASSERT_EQ(Step(1, 1003), ACLNN_SUCCESS);
  ExpectStepped(1);
}

TEST_F(Unaligned, InterleavedViewsAreToldApartToTheByte) {
  // Weights take bytes 1 to 4 of every 12.
  for (const size_t apart : {5, 7, 9}) {
    ASSERT_OK(Step(3, apart));
    ExpectStepped(3);
  }
  for (const size_t sharing : {0, 4, 10}) EXPECT_EQ(Step(3, sharing), ACLNN_ERR_PARAM_INVALID);
}

}  // namespace
}  // namespace opsnn::test
