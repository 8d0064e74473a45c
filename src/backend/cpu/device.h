// The host as a device. Any pointer is valid data, and work is done before it is handed back.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Device& TheDevice();

}  // namespace opsnn::cpu
