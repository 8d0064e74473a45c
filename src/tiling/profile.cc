#include "tiling/profile.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/parse.h"

namespace opsnn {

HardwareProfile ParseProfile(std::string_view text) {
  std::vector<std::string_view> names;
  for (const ProfileKey& key : kProfileKeys) names.push_back(key.name);

  HardwareProfile profile;
  for (const std::string_view setting : Split(text, ',')) {
    const auto [name, value] = Cut(setting, '=');
    const ProfileKey& key = kProfileKeys[Choose(names, name, "profile key")];
    profile.*key.member = ParseWhole(value, key.least, key.most, Concat("profile: ", key.name));
  }
  if (!std::has_single_bit(static_cast<uint64_t>(profile.block_bytes))) {
    Refuse("profile: block_bytes: expected a power of two, given ", profile.block_bytes);
  }
  return profile;
}

}  // namespace opsnn
