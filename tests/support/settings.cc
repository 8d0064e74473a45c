#include "support/settings.h"

#include <cstdlib>

#include "opsnn/opsnn.h"
#include "support/launch.h"

namespace opsnn::test {

ScopedSetting::ScopedSetting(const char* variable, const char* value, aclError expected)
    : variable_(variable),
      trace_(__FILE__, __LINE__, std::string(variable) + "=" + (value ? value : "")) {
  if (const char* previous = std::getenv(variable)) previous_ = previous;
  EXPECT_EQ(Apply(value), expected) << aclGetRecentErrMsg();
}

ScopedSetting::~ScopedSetting() {
  EXPECT_EQ(Apply(previous_ ? previous_->c_str() : nullptr), ACL_SUCCESS) << aclGetRecentErrMsg();
}

aclError ScopedSetting::Apply(const char* value) const {
  if (value != nullptr) {
    setenv(variable_, value, /*overwrite=*/1);
  } else {
    unsetenv(variable_);
  }
  aclFinalize();
  return aclInit(nullptr);
}

OnDevice::OnDevice(const std::string& device) : trace_(__FILE__, __LINE__, device) {
  Require(aclrtGetCurrentContext(&previous_));
  Require(opsnnCreateContext(&context_, device.c_str()));
}

OnDevice::~OnDevice() {
  EXPECT_OK(aclrtDestroyContext(context_));
  EXPECT_OK(aclrtSetCurrentContext(previous_));
}

std::vector<const char*> AvailableIsas() {
  std::vector<const char*> isas;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back("avx512");
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    isas.push_back("avx2");
  }
#elif defined(__aarch64__)
  isas.push_back("neon");
#endif
  isas.push_back("baseline");
#ifdef ONLY_ISA
  isas = {ONLY_ISA};
#endif
  return isas;
}

testing::AssertionResult ErrorMentions(const std::vector<std::string>& fragments) {
  const std::string text = aclGetRecentErrMsg();
  for (const std::string& fragment : fragments) {
    if (text.find(fragment) == std::string::npos) {
      return testing::AssertionFailure() << "'" << fragment << "' is missing from: " << text;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult IsInvalid(int status, const std::vector<std::string>& fragments) {
  if (status != ACL_ERROR_INVALID_PARAM && status != ACLNN_ERR_PARAM_INVALID) {
    return testing::AssertionFailure() << "status " << status << ": " << aclGetRecentErrMsg();
  }
  return ErrorMentions(fragments);
}

}  // namespace opsnn::test
