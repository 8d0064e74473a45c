// Reports and changes the library's settings.
#include "core/settings.h"

#include "api/acl/chip.h"
#include "api/acl/runtime.h"
#include "api/opsnn/report.h"
#include "backend/cpu/threads.h"
#include "backend/cuda/device.h"
#include "opsnn/opsnn.h"

using namespace opsnn;

int32_t opsnnGetApiVersion() { return OPSNN_API_VERSION; }

aclnnStatus opsnnGetIsa(const char** name) {
  return Guard(__func__, [&] { *Required(name, "name") = NameOf(CurrentSettings().isa).data(); });
}

aclnnStatus opsnnGetNumThreads(int32_t* count) {
  return Guard(__func__, [&] { *Required(count, "count") = cpu::ThreadLimit(CurrentSettings()); });
}

aclnnStatus opsnnSetNumThreads(int32_t count) {
  return Guard(__func__, [&] {
    CheckEnum(count, kMaxThreads, "count");
    cpu::SetThreadLimit(count);
  });
}

aclnnStatus opsnnDescribeRuntime(const char** json) {
  return Guard(__func__, [&] {
    const Settings& settings = CurrentSettings();
    const Chip* chip = PresentedChip();
    Json isas = Json::Array();
    for (size_t i = 0; i < std::size(kIsaNames); ++i) {
      if (IsUsable(static_cast<Isa>(i))) isas.Add(kIsaNames[i]);
    }
    Json devices = Json::Array();
    for (const std::string_view name : kDeviceNames) {
      if (name != NameOf(DeviceKind::kCuda) || cuda::IsBuilt()) devices.Add(name);
    }
    Json switches = Json::Object();
    for (size_t i = 0; i < std::size(kSwitchNames); ++i) {
      switches.Add(kSwitchNames[i], settings.enabled(static_cast<Switch>(i)));
    }
    *Required(json, "json") =
        KeepReport(Json::Object()
                       .Add("version", Concat(OPSNN_VERSION_MAJOR, ".", OPSNN_VERSION_MINOR, ".",
                                              OPSNN_VERSION_PATCH))
                       .Add("device", NameOf(CurrentDevice().kind()))
                       .Add("devices", devices)
                       .Add("device_count", PresentedDeviceCount())
                       .Add("soc", chip != nullptr ? chip->name : "")
                       .Add("isa", NameOf(settings.isa))
                       .Add("isas", isas)
                       .Add("threads", cpu::ThreadLimit(settings))
                       .Add("switches", switches));
  });
}
