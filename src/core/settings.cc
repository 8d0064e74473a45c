#include "core/settings.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <span>
#include <vector>

#include "core/error.h"

namespace opsnn {
namespace {

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

// Empty if the variable is not set.
std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? Trim(value) : "";
}

int Choose(std::span<const std::string_view> names, std::string_view given,
           std::string_view argument) {
  std::string lower(given);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  const auto found = std::find(names.begin(), names.end(), lower);
  if (found == names.end()) {
    Refuse(argument, ": expected ", Alternatives(names), ", given \"", given, "\"");
  }
  return static_cast<int>(found - names.begin());
}

Isa ParseIsa(std::string_view given) {
  std::vector<std::string_view> usable;
  for (size_t i = 0; i < std::size(kIsaNames); ++i) {
    if (ProcessorHas(static_cast<Isa>(i))) usable.push_back(kIsaNames[i]);
  }
  const int chosen = given.empty() ? 0 : Choose(usable, given, "OPSNN_ISA, on this processor");
  return static_cast<Isa>(Choose(kIsaNames, usable[chosen], "OPSNN_ISA"));
}

int ParseThreads(std::string_view given) {
  if (given.empty()) return 0;
  int count = 0;
  const char* end = given.data() + given.size();
  if (std::from_chars(given.data(), end, count).ptr != end || count < 1 || count > kMaxThreads) {
    Refuse("OPSNN_NUM_THREADS: expected a whole number from 1 to ", kMaxThreads, ", given \"",
           given, "\"");
  }
  return count;
}

uint32_t ParseSwitches(std::string_view list) {
  uint32_t bits = 0;
  while (!list.empty()) {
    const size_t comma = std::min(list.find(','), list.size());
    const std::string_view name = Trim(list.substr(0, comma));
    if (!name.empty()) bits |= 1U << Choose(kSwitchNames, name, "OPSNN_DISABLE");
    list.remove_prefix(std::min(comma + 1, list.size()));
  }
  return bits;
}

Settings ReadEnvironment() {
  Settings settings;
  try {
    const std::string_view device = Variable("OPSNN_DEVICE");
    if (!device.empty()) settings.device = ParseDevice(device, "OPSNN_DEVICE");
    settings.isa = ParseIsa(Variable("OPSNN_ISA"));
    settings.threads = ParseThreads(Variable("OPSNN_NUM_THREADS"));
    settings.disabled = ParseSwitches(Variable("OPSNN_DISABLE"));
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

DeviceKind ParseDevice(std::string_view name, std::string_view argument) {
  return static_cast<DeviceKind>(Choose(kDeviceNames, name, argument));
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
