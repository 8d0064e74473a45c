// Without the back end, a driver or a GPU, cuda is a clear error and the cpu still works.
#include "opsnn/cuda.h"
#include "support/call.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

TEST(Missing, CudaIsAClearErrorAndTheCpuWorks) {
  aclrtContext context = nullptr;
  const aclError status = opsnnCreateContext(&context, "cuda");
  if (OPSNN_CUDA && status == ACL_SUCCESS) GTEST_SKIP() << "this machine has a GPU";
  const std::string reason =
      OPSNN_CUDA ? "needs an NVIDIA GPU and its driver: " : "-DOPSNN_CUDA=ON";
  EXPECT_EQ(status, OPSNN_CUDA ? ACL_ERROR_RT_INVALID_DEVICEID : ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  EXPECT_TRUE(ErrorMentions({reason}));

  aclrtStream stream = nullptr;
  EXPECT_EQ(opsnnAdoptCudaStream(&stream, 0, nullptr), status);
  {
    const ScopedSetting setting("OPSNN_DEVICE", "cuda", status);
    EXPECT_EQ(aclrtSetDevice(0), status);
    EXPECT_TRUE(ErrorMentions({reason}));
  }
  EXPECT_TRUE(MatchesReference(Call({&FusedAdam()}, {{100}})));
}

}  // namespace
}  // namespace opsnn::test
