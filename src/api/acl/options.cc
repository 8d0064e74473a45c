// Versions, capabilities, and the options that have no effect here.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "acl/acl_options.h"
#include "api/acl/chip.h"
#include "api/acl/runtime.h"
#include "api/guard.h"
#include "backend/cpu/threads.h"

using namespace opsnn;

namespace {

constexpr int kLastOption = 15;
std::array<std::atomic<int64_t>, kLastOption + 1> option_values;

std::atomic<int64_t>& OptionValue(int option) {
  CheckEnum(option, kLastOption, "option");
  return option_values[option];
}

aclError CopyToolkitVersion(std::string_view who, void* text) {
  return GuardRuntime(who, [&] {
    const Chip* chip = PresentedChip();
    if (chip == nullptr) Fail(Fault::kUnsupported, "not supported unless OPSNN_SOC names a chip");
    std::memcpy(Required(text, "text"), chip->toolkit_version,
                std::strlen(chip->toolkit_version) + 1);
  });
}

}  // namespace

aclError aclsysGetCANNVersion(int /*package*/, void* text) {
  return CopyToolkitVersion(__func__, text);
}

aclError aclsysGetVersionStr(const char* /*package*/, char* text) {
  return CopyToolkitVersion(__func__, text);
}

aclError aclGetDeviceCapability(uint32_t deviceId, aclDeviceInfo what, int64_t* value) {
  return GuardRuntime(__func__, [&] {
    CheckDeviceId(static_cast<int32_t>(deviceId));
    CheckEnum(what, ACL_DEVICE_INFO_L2_SIZE, "what");
    *Required(value, "value") = what == ACL_DEVICE_INFO_L2_SIZE
                                    ? std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0)
                                    : cpu::ThreadLimit(CurrentSettings());
  });
}

aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode) {
  if (mode == ACL_RT_OVERFLOW_MODE_INFNAN) return ACL_SUCCESS;
  RememberFailure(__func__, "not supported: a result that is too large is always infinite");
  return ACL_ERROR_FEATURE_UNSUPPORTED;
}

aclError aclrtSetSysParamOpt(int option, int64_t value) {
  return GuardRuntime(__func__,
                      [&] { OptionValue(option).store(value, std::memory_order_relaxed); });
}

aclError aclrtGetSysParamOpt(int option, int64_t* value) {
  return GuardRuntime(__func__, [&] { *Required(value, "value") = OptionValue(option); });
}

aclError aclrtCtxSetSysParamOpt(int option, int64_t /*value*/) {
  return GuardRuntime(__func__, [&] { CheckEnum(option, kLastOption, "option"); });
}

aclError aclrtSetOpExecuteTimeOut(uint32_t /*seconds*/) { return ACL_SUCCESS; }

aclError aclrtSetOpWaitTimeout(uint32_t /*seconds*/) { return ACL_SUCCESS; }

aclError aclSetCompileopt(int /*option*/, const char* value) {
  return GuardRuntime(__func__, [&] { Required(value, "value"); });
}

aclError aclrtCmoAsync(void* memory, size_t /*size*/, int /*operation*/, aclrtStream stream) {
  return GuardRuntime(__func__, [&] {
    Required(memory, "memory");
    FindStream(stream);
  });
}

// torch_npu goes on after this status, and after no other failure.
aclError aclrtSetStreamAttribute(aclrtStream /*stream*/, int /*attribute*/, void* /*value*/) {
  RememberFailure(__func__, "not supported: streams have no attributes");
  return ACL_ERROR_RT_PARAM_INVALID;
}

void aclAppLog(int /*level*/, const char* file, const char* function, uint32_t line,
               const char* format, ...) {
  const char* wanted = std::getenv("ASCEND_SLOG_PRINT_TO_STDOUT");
  if (wanted == nullptr || std::string_view(wanted) != "1") return;
  if (file == nullptr || function == nullptr || format == nullptr) return;
  char text[1024];
  va_list values;
  va_start(values, format);
  std::vsnprintf(text, sizeof text, format, values);
  va_end(values);
  std::printf("%s:%u %s: %s\n", file, line, function, text);
}
