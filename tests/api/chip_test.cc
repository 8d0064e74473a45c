// What torch_npu needs of the runtime: a chip's name, several devices, options, and refusals.
#include <dlfcn.h>

#include <thread>

#include "acl/acl.h"
#include "support/launch.h"
#include "support/settings.h"

namespace opsnn::test {
namespace {

int32_t DeviceNumber() {
  int32_t id = -1;
  EXPECT_OK(aclrtGetDevice(&id));
  return id;
}

uint32_t DeviceCount() {
  uint32_t count = 0;
  EXPECT_OK(aclrtGetDeviceCount(&count));
  return count;
}

TEST(Chip, HasAnAscendNameAndAVersionOnlyOnRequest) {
  char text[16] = "";
  {
    const ScopedSetting none("OPSNN_SOC", nullptr);
    EXPECT_EQ(aclsysGetCANNVersion(0, text), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  }
  for (const auto& [name, version] : {std::pair("Ascend950", "9.1.0"), {"Ascend910B3", "8.5.0"}}) {
    const ScopedSetting chosen("OPSNN_SOC", name);
    EXPECT_STREQ(aclrtGetSocName(), name);
    EXPECT_OK(aclsysGetCANNVersion(0, text));
    EXPECT_STREQ(text, version);
    text[0] = 0;
    EXPECT_OK(aclsysGetVersionStr("runtime", text));
    EXPECT_STREQ(text, version);
  }
  const ScopedSetting unknown("OPSNN_SOC", "Ascend310P3", ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(ErrorMentions({"OPSNN_SOC", "Ascend950", "Ascend910B3", "Ascend310P3"}));
}

TEST(Chip, DescribesTheHost) {
  const ScopedSetting threads("OPSNN_NUM_THREADS", "3");
  int64_t value = -1;
  EXPECT_OK(aclGetDeviceCapability(0, ACL_DEVICE_INFO_VECTOR_CORE_NUM, &value));
  EXPECT_EQ(value, 3);
  EXPECT_EQ(aclGetDeviceCapability(1, ACL_DEVICE_INFO_L2_SIZE, &value),
            ACL_ERROR_RT_INVALID_DEVICEID);
  EXPECT_EQ(aclGetDeviceCapability(0, aclDeviceInfo{3}, &value), ACL_ERROR_INVALID_PARAM);
}

TEST(Chip, KeepsOptionsAndRefusesToSaturate) {
  int64_t value = -1;
  for (const int64_t chosen : {1, 0}) {
    EXPECT_OK(aclrtSetSysParamOpt(0, chosen));
    EXPECT_OK(aclrtGetSysParamOpt(0, &value));
    EXPECT_EQ(value, chosen);
  }
  EXPECT_EQ(aclrtSetSysParamOpt(16, 1), ACL_ERROR_INVALID_PARAM);
  EXPECT_OK(aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_INFNAN));
  EXPECT_EQ(aclrtSetDeviceSatMode(aclrtFloatOverflowMode{0}), ACL_ERROR_FEATURE_UNSUPPORTED);
}

TEST(Chip, AFunctionThatIsOnlyLinkedNamesItself) {
  for (const char* name : {"rtKernelLaunch", "MsprofReportApi", "aclmdlInitDump",
                           "aclrtDeviceGetBareTgid", "aclrtProcessReport"}) {
    const auto function = reinterpret_cast<aclError (*)()>(dlsym(RTLD_DEFAULT, name));
    ASSERT_NE(function, nullptr) << name;
    EXPECT_EQ(function(), ACL_ERROR_FEATURE_UNSUPPORTED);
    EXPECT_TRUE(ErrorMentions({name, "not supported"}));
  }
}

TEST(SeveralDevices, AreCountedAndABadCountIsRefused) {
  for (const char* bad : {"0", "33", "-1", "two", "2.0"}) {
    const ScopedSetting count("OPSNN_DEVICE_COUNT", bad, ACL_ERROR_INVALID_PARAM);
    EXPECT_TRUE(ErrorMentions({"OPSNN_DEVICE_COUNT", "32", bad}));
  }
  const ScopedSetting count("OPSNN_DEVICE_COUNT", "4");
  EXPECT_EQ(DeviceCount(), 4u);
  EXPECT_EQ(aclrtSetDevice(4), ACL_ERROR_RT_INVALID_DEVICEID);
  EXPECT_TRUE(ErrorMentions({"0 to 3", "OPSNN_DEVICE_COUNT"}));
  const ScopedSetting visible("ASCEND_RT_VISIBLE_DEVICES", "2,3");
  EXPECT_EQ(DeviceCount(), 2u);
}

TEST(SeveralDevices, FollowTheThreadsContext) {
  const ScopedSetting count("OPSNN_DEVICE_COUNT", "3");
  aclrtContext of_two = nullptr, created = nullptr;
  int32_t active = -1;
  EXPECT_OK(aclrtSetDevice(2));
  EXPECT_OK(aclrtGetCurrentContext(&of_two));
  EXPECT_OK(aclrtGetPrimaryCtxState(2, nullptr, &active));
  EXPECT_EQ(active, 1);
  std::thread([&] {
    EXPECT_EQ(DeviceNumber(), 0);
    EXPECT_OK(aclrtSetCurrentContext(of_two));
    EXPECT_EQ(DeviceNumber(), 2);
    EXPECT_OK(aclrtCreateContext(&created, 1));
    EXPECT_EQ(DeviceNumber(), 1);
    EXPECT_OK(aclrtDestroyContext(created));
  }).join();
  EXPECT_EQ(DeviceNumber(), 2);
  EXPECT_EQ(aclrtDestroyContext(of_two), ACL_ERROR_INVALID_PARAM);
  EXPECT_OK(aclrtResetDevice(2));
  EXPECT_OK(aclrtGetPrimaryCtxState(2, nullptr, &active));
  EXPECT_EQ(active, 0);
  EXPECT_OK(aclrtSetDevice(0));
}

TEST(SeveralDevices, ArePeersWithDefaultStreamsOfTheirOwn) {
  const ScopedSetting count("OPSNN_DEVICE_COUNT", "2");
  int32_t can = -1;
  for (const int32_t peer : {0, 1, 2}) {
    EXPECT_OK(aclrtDeviceCanAccessPeer(&can, 0, peer));
    EXPECT_EQ(can, peer == 1);
    EXPECT_EQ(aclrtDeviceEnablePeerAccess(peer, 0) == ACL_SUCCESS, peer == 1);
  }
  char byte = 0;
  const auto graph = Capture(nullptr, [&] {
    EXPECT_OK(aclrtSetDevice(1));
    EXPECT_OK(aclrtMemsetAsync(&byte, 1, 7, 1, nullptr));
    EXPECT_OK(aclrtSynchronizeStream(nullptr));
    EXPECT_OK(aclrtSetDevice(0));
  });
  EXPECT_EQ(byte, 7);
}

}  // namespace
}  // namespace opsnn::test
