// What the library presents itself as: which Ascend chip, if any, and how many devices.
#pragma once

#include <cstdint>

#include "core/client.h"

namespace opsnn {

struct Chip {
  const char* name;
  const char* toolkit_version;  // Clients choose among an operator's forms by both.
};

// That of OPSNN_SOC, or else the default if torch_npu is loaded, or else null.
const Chip* PresentedChip();

// torch_npu's tables have room for this many.
inline constexpr int32_t kMaxDevices = 32;

// How many device numbers stand for cpu or sim: OPSNN_DEVICE_COUNT, or as many as
// ASCEND_RT_VISIBLE_DEVICES lists if those are fewer.
int32_t PresentedDeviceCount();

}  // namespace opsnn
