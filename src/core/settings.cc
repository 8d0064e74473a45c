#include "core/settings.h"

#include <atomic>
#include <cstdlib>
#include <vector>

#include "core/parse.h"
#include "core/report_file.h"
#include "core/trace.h"

namespace opsnn {
namespace {

// Empty if the variable is not set.
std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? Trim(value) : "";
}

Isa ParseIsa(std::string_view given) {
  std::vector<std::string_view> usable;
  for (size_t i = 0; i < std::size(kIsaNames); ++i) {
    if (IsUsable(static_cast<Isa>(i))) usable.push_back(kIsaNames[i]);
  }
  const int chosen = given.empty() ? 0 : Choose(usable, given, "OPSNN_ISA, on this processor");
  return static_cast<Isa>(Choose(kIsaNames, usable[chosen], "OPSNN_ISA"));
}

uint64_t ParseSwitches(std::string_view list) {
  uint64_t bits = 0;
  for (const std::string_view name : Split(list, ','))
    bits |= uint64_t{1} << Choose(kSwitchNames, name, "OPSNN_DISABLE");
  return bits;
}

Settings ReadEnvironment() {
  Settings settings;
  try {
    const std::string_view device = Variable("OPSNN_DEVICE");
    if (!device.empty()) settings.device = ParseDevice(device, "OPSNN_DEVICE");
    settings.isa = ParseIsa(Variable("OPSNN_ISA"));
    const std::string_view threads = Variable("OPSNN_NUM_THREADS");
    if (!threads.empty())
      settings.threads = static_cast<int>(ParseWhole(threads, 1, kMaxThreads, "OPSNN_NUM_THREADS"));
    settings.disabled = ParseSwitches(Variable("OPSNN_DISABLE"));
    const std::string_view quantize = Variable("OPSNN_QUANTIZE_ACTIVATIONS");
    settings.quantize_activations =
        !quantize.empty() && ParseWhole(quantize, 0, 1, "OPSNN_QUANTIZE_ACTIVATIONS") == 1;
    settings.plugins = Variable("OPSNN_PLUGINS");
    const std::string_view report = Variable("OPSNN_REPORT");
    if (!report.empty()) settings.report = ReportFile::Open(report).path();
    const std::string_view trace = Variable("OPSNN_TRACE");
    if (!trace.empty()) settings.trace = &Trace::Open(trace);
  } catch (const Error& error) {
    settings.problem = error.what();
  }
  return settings;
}

// Earlier versions are kept, since another thread may still be reading one.
struct Version {
  Settings settings;
  const Version* earlier;
};
std::atomic<const Version*> newest;

}  // namespace

DeviceName ParseDevice(std::string_view name, std::string_view argument) {
  const auto [kind, profile] = Cut(name, ':');
  DeviceName device{static_cast<DeviceKind>(Choose(kDeviceNames, kind, argument)),
                    std::string(profile)};
  if (device.kind == DeviceKind::kCpu && !profile.empty()) {
    Refuse(argument, ": expected a profile after sim only, given \"", name, "\"");
  }
  return device;
}

const Settings& CurrentSettings() {
  if (newest.load() == nullptr) ReloadSettings();
  const Settings& settings = newest.load()->settings;
  if (!settings.problem.empty()) Refuse(settings.problem);
  return settings;
}

void ReloadSettings() {
  Settings settings = ReadEnvironment();
  const Version* current = newest.load();
  if (current != nullptr && current->settings == settings) return;
  auto* next = new Version{std::move(settings), current};
  while (!newest.compare_exchange_weak(next->earlier, next)) {
  }
}

}  // namespace opsnn
