// The sim device. It is as unforgiving as real hardware may be: nothing runs until someone waits
// for it, and fresh memory holds poison.
#pragma once

#include "backend/device.h"
#include "tiling/profile.h"

namespace opsnn::sim {

// A NaN in every floating-point type, and -1 in the signed integers.
inline constexpr std::byte kPoison{0xff};

// There is one device per profile, for the life of the process.
Device& DeviceFor(const HardwareProfile& profile);

// The default profile if the device is not sim.
const HardwareProfile& ProfileOf(const Device& device);

}  // namespace opsnn::sim
