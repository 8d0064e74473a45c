// Devices and contexts.
#include <array>
#include <atomic>
#include <cstdio>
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
  int32_t presented_id;
};
using Contexts = HandleTable<ContextState>;

// Their addresses are the handles of the default contexts, which always exist.
std::array<char, kMaxDevices> default_contexts;
thread_local aclrtContext current_context = default_contexts.data();

// Whether a device has been set, or given a context, since it was last reset.
std::array<std::atomic<bool>, kMaxDevices> in_use;

// The number of the device whose default context this is, or else kMaxDevices or more.
uintptr_t DefaultContextNumber(aclrtContext context) {
  return reinterpret_cast<uintptr_t>(context) -
         reinterpret_cast<uintptr_t>(default_contexts.data());
}

bool IsDefaultContext(aclrtContext context) { return DefaultContextNumber(context) < kMaxDevices; }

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

// Null for a default context. A thread returns to the first when its own is destroyed.
std::shared_ptr<ContextState> CurrentContext() {
  if (IsDefaultContext(current_context)) return nullptr;
  std::shared_ptr<ContextState> context = Contexts::Get().FindOrNull(current_context);
  if (context == nullptr) current_context = default_contexts.data();
  return context;
}

void CreateContext(aclrtContext* context, Device& device, int32_t id) {
  Required(context, "context");
  *context = current_context = Contexts::Get().Add(std::make_shared<ContextState>(
      ContextState{device, device.kind() == DeviceKind::kCuda ? 0 : id}));
}

bool ArePeers(int32_t id, int32_t peer) {
  return !DefaultIsCuda() && peer != id && peer >= 0 && peer < PresentedDeviceCount();
}

}  // namespace

void opsnn::CheckDeviceId(int32_t id) {
  if (DefaultIsCuda()) cuda::GpuAt(id);
  const int32_t count = DefaultIsCuda() ? kMaxDevices : PresentedDeviceCount();
  if (id >= 0 && id < count) return;
  Fail(Fault::kNoSuchDevice, "deviceId: expected ",
       count == 1 ? "0, the only device" : Concat("0 to ", count - 1), ", given ", id,
       "; OPSNN_DEVICE_COUNT sets how many there are");
}

Device& opsnn::CurrentDevice() {
  if (IsDefaultContext(current_context)) return DefaultDevice();
  const std::shared_ptr<ContextState> context = CurrentContext();
  return context != nullptr ? context->device : DefaultDevice();
}

int32_t opsnn::CurrentPresentedId() {
  const std::shared_ptr<ContextState> context = CurrentContext();
  return context != nullptr ? context->presented_id
                            : static_cast<int32_t>(DefaultContextNumber(current_context));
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
  const aclError status = GuardRuntime(__func__, [&] {
    *Required(count, "count") = DefaultIsCuda() ? cuda::GpuCount() : PresentedDeviceCount();
  });
  // torch_npu takes a failure for a machine with no device, and a program would run on without one.
  static std::atomic<bool> said;
  if (status != ACL_SUCCESS && TorchNpuIsLoaded() && !said.exchange(true)) {
    std::fprintf(stderr, "opsnn: %s\n", RecentFailure());
  }
  return status;
}

aclError aclrtSetDevice(int32_t deviceId) {
  return GuardRuntime(__func__, [&] {
    CheckDeviceId(deviceId);
    DefaultDevice(deviceId);  // Reports a bad environment to clients that ignore aclInit's status.
    chosen_id = deviceId;
    current_context = &default_contexts[DefaultIsCuda() ? 0 : deviceId];
    in_use[deviceId] = true;
  });
}

aclError aclrtGetDevice(int32_t* deviceId) {
  return GuardRuntime(__func__, [&] {
    const auto* gpu = dynamic_cast<const cuda::Gpu*>(&CurrentDevice());
    *Required(deviceId, "deviceId") = gpu != nullptr ? gpu->id() : CurrentPresentedId();
  });
}

aclError aclrtResetDevice(int32_t deviceId) {
  return GuardRuntime(__func__, [&] {
    CheckDeviceId(deviceId);
    in_use[deviceId] = false;
    SynchronizeAllStreams();
  });
}

aclError aclrtGetPrimaryCtxState(int32_t deviceId, uint32_t* flags, int32_t* active) {
  return GuardRuntime(__func__, [&] {
    CheckDeviceId(deviceId);
    *Required(active, "active") = static_cast<int32_t>(in_use[deviceId]);
    if (flags != nullptr) *flags = 0;
  });
}

aclError aclrtSynchronizeDevice() { return GuardRuntime(__func__, SynchronizeAllStreams); }

aclError aclrtDeviceCanAccessPeer(int32_t* canAccessPeer, int32_t deviceId, int32_t peerDeviceId) {
  return GuardRuntime(__func__, [&] {
    CheckDeviceId(deviceId);
    *Required(canAccessPeer, "canAccessPeer") =
        static_cast<int32_t>(ArePeers(deviceId, peerDeviceId));
  });
}

aclError aclrtDeviceEnablePeerAccess(int32_t peerDeviceId, uint32_t /*flags*/) {
  return GuardRuntime(__func__, [&] {
    if (ArePeers(CurrentPresentedId(), peerDeviceId)) return;  // They share their memory anyway.
    Fail(Fault::kUnsupported, "not supported: device ", peerDeviceId, " is no peer of this one");
  });
}

aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId) {
  return GuardRuntime(__func__, [&] {
    CheckDeviceId(deviceId);
    CreateContext(context, DefaultDevice(deviceId), deviceId);
    in_use[deviceId] = true;
  });
}

aclError opsnnCreateContext(aclrtContext* context, const char* device) {
  return GuardRuntime(__func__, [&] {
    CreateContext(context, Open(ParseDevice(Required(device, "device"), "device"), "device"), 0);
  });
}

aclError aclrtDestroyContext(aclrtContext context) {
  return GuardRuntime(__func__, [&] {
    if (IsDefaultContext(context)) {
      Refuse("context: expected ", ContextState::kDescription, ", given the default context");
    }
    Contexts::Get().Remove(context, "context");
  });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return GuardRuntime(__func__, [&] {
    if (!IsDefaultContext(context)) Contexts::Get().Find(context, "context");
    current_context = context;
  });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return GuardRuntime(__func__, [&] {
    CurrentContext();  // Leaves one that has been destroyed.
    *Required(context, "context") = current_context;
  });
}
