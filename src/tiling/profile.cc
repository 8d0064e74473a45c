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
  const auto expect_room = [](std::string_view key, int64_t given, int64_t least, auto what) {
    if (given >= least) return;
    Refuse("profile: ", key, ": expected at least ", least, " bytes, for ", what, ", given ",
           given);
  };
  const int64_t block = std::max(kMatrixBlock * kMatrixBlock * 4, profile.block_bytes);
  expect_room("ub_bytes", profile.ub_bytes, profile.block_bytes, "one block of block_bytes");
  expect_room("operand_bytes", profile.operand_bytes, 2 * block,
              "a 16 x 16 block of float32 from each operand");
  expect_room("accumulator_bytes", profile.accumulator_bytes, block, "a 16 x 16 block of float32");
  return profile;
}

}  // namespace opsnn
