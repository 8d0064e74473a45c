// Devices and contexts.
#include <iterator>
#include <optional>

#include "api/acl/chip.h"
#include "api/acl/runtime.h"
#include "api/guard.h"
#include "api/handles.h"
#include "backend/cuda/device.h"
#include "opsnn/opsnn.h"
#include "registry/kernels.h"

using namespace opsnn;

namespace {

struct ContextState {
  static constexpr std::string_view kDescription = "a context from aclrtCreateContext";
  Device& device;
};
using Contexts = HandleTable<ContextState>;

// Its address is the handle of the default context, which always exists.
char default_context;
thread_local aclrtContext current_context = &default_context;

// What aclrtSetDevice chose, which matters on cuda alone.
thread_local std::optional<int32_t> chosen_id;

// Adds the source of the name to what is wrong with its profile.
Device& Open(const DeviceName& name, std::string_view argument) {
  try {
    return DeviceNamed(name);
  } catch (const Error& error) {
    Fail(error.fault(), argument, ": ", error.what());
  }
}

bool DefaultIsCuda() { return CurrentSettings().device.kind == DeviceKind::kCuda; }

Device& DefaultDevice(std::optional<int32_t> id = chosen_id) {
  return id && DefaultIsCuda() ? cuda::GpuAt(*id) : Open(CurrentSettings().device, "OPSNN_DEVICE");
}

// Null for the default context, to which a thread returns when its own is destroyed.
std::shared_ptr<ContextState> CurrentContext() {
  if (current_context == &default_context) return nullptr;
  std::shared_ptr<ContextState> context = Contexts::Get().FindOrNull(current_context);
  if (context == nullptr) current_context = &default_context;
  return context;
}

void CreateContext(aclrtContext* context, Device& device) {
  Required(context, "context");
  *context = current_context =
      Contexts::Get().Add(std::make_shared<ContextState>(ContextState{device}));
}

}  // namespace

void opsnn::CheckDeviceId(int32_t id) {
  if (DefaultIsCuda()) {
    cuda::GpuAt(id);
  } else if (id != 0) {
    Fail(Fault::kNoSuchDevice, "deviceId: expected 0, the only device, given ", id);
  }
}

Device& opsnn::CurrentDevice() {
  if (current_context == &default_context) return DefaultDevice();
  const std::shared_ptr<ContextState> context = CurrentContext();
  return context != nullptr ? context->device : DefaultDevice();
}

const char* aclrtGetSocName() {
  static constexpr const char* kNames[] = {"opsnn-cpu", "opsnn-sim", "opsnn-cuda"};
  static_assert(std::size(kNames) == std::size(kDeviceNames));
  const char* name = kNames[0];
  GuardRuntime(__func__, [&] {
    const Chip* chip = PresentedChip();
    name = chip != nullptr ? chip->name : kNames[static_cast<int>(CurrentDevice().kind())];
  });
  return name;
}

aclError aclrtGetRunMode(aclrtRunMode* runMode) {
  return GuardRuntime(__func__, [&] { *Required(runMode, "runMode") = ACL_HOST; });
}

aclError aclrtGetDeviceCount(uint32_t* count) {
  return GuardRuntime(__func__,
                      [&] { *Required(count, "count") = DefaultIsCuda() ? cuda::GpuCount() : 1; });
}

aclError aclrtSetDevice(int32_t deviceId) {
  return GuardRuntime(__func__, [&] {
    CheckDeviceId(deviceId);
    DefaultDevice(deviceId);  // Reports a bad environment to clients that ignore aclInit's status.
    chosen_id = deviceId;
    current_context = &default_context;
  });
}

aclError aclrtGetDevice(int32_t* deviceId) {
  return GuardRuntime(__func__, [&] {
    const auto* gpu = dynamic_cast<const cuda::Gpu*>(&CurrentDevice());
    *Required(deviceId, "deviceId") = gpu != nullptr ? gpu->id() : 0;
  });
}

aclError aclrtResetDevice(int32_t deviceId) {
  return GuardRuntime(__func__, [&] {
    CheckDeviceId(deviceId);
    SynchronizeAllStreams();
  });
}

aclError aclrtSynchronizeDevice() { return GuardRuntime(__func__, SynchronizeAllStreams); }

aclError aclrtDeviceCanAccessPeer(int32_t* canAccessPeer, int32_t deviceId,
                                  int32_t /*peerDeviceId*/) {
  return GuardRuntime(__func__, [&] {
    CheckDeviceId(deviceId);
    *Required(canAccessPeer, "canAccessPeer") = 0;
  });
}

aclError aclrtDeviceEnablePeerAccess(int32_t /*peerDeviceId*/, uint32_t /*flags*/) {
  return GuardRuntime(
      __func__, [] { Fail(Fault::kUnsupported, "not supported: a call stays on one device"); });
}

aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId) {
  return GuardRuntime(__func__, [&] {
    CheckDeviceId(deviceId);
    CreateContext(context, DefaultDevice(deviceId));
  });
}

aclError opsnnCreateContext(aclrtContext* context, const char* device) {
  return GuardRuntime(__func__, [&] {
    CreateContext(context, Open(ParseDevice(Required(device, "device"), "device"), "device"));
  });
}

aclError aclrtDestroyContext(aclrtContext context) {
  return GuardRuntime(__func__, [&] {
    if (context == &default_context) {
      Refuse("context: expected ", ContextState::kDescription, ", given the default context");
    }
    Contexts::Get().Remove(context, "context");
  });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return GuardRuntime(__func__, [&] {
    if (context != &default_context) Contexts::Get().Find(context, "context");
    current_context = context;
  });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return GuardRuntime(__func__, [&] {
    *Required(context, "context") =
        CurrentContext() != nullptr ? current_context : &default_context;
  });
}
