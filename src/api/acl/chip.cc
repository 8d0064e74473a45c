#include "api/acl/chip.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "core/parse.h"

namespace opsnn {
namespace {

// The first is the default. python/opsnn/cli/_env.py offers the same. Below 9.1.0, torch_npu pads
// each allocation and warns that it does; as a 910B it does so under any version.
constexpr std::array<Chip, 5> kChips = {{{"Ascend950", "9.1.0"},
                                         {"Ascend910B1", "8.5.0"},
                                         {"Ascend910B2", "8.5.0"},
                                         {"Ascend910B3", "8.5.0"},
                                         {"Ascend910B4", "8.5.0"}}};

std::string_view TrimmedVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? Trim(value) : "";
}

}  // namespace

const Chip* PresentedChip() {
  const std::string_view given = TrimmedVariable("OPSNN_SOC");
  if (given.empty()) return TorchNpuIsLoaded() ? kChips.data() : nullptr;
  std::array<std::string_view, kChips.size()> names;
  std::ranges::transform(kChips, names.begin(), &Chip::name);
  return &kChips[Choose(names, given, "OPSNN_SOC")];
}

int32_t PresentedDeviceCount() {
  const std::string_view given = TrimmedVariable("OPSNN_DEVICE_COUNT");
  const int64_t count = given.empty() ? 1 : ParseWhole(given, 1, kMaxDevices, "OPSNN_DEVICE_COUNT");
  // The devices are all alike, so it matters only how many are listed.
  const int64_t listed = std::ssize(Split(TrimmedVariable("ASCEND_RT_VISIBLE_DEVICES"), ','));
  return static_cast<int32_t>(listed > 0 ? std::min(count, listed) : count);
}

}  // namespace opsnn
