// The checks that depend on where tensors lie. They run again whenever an address changes.
#pragma once

#include "engine/operator.h"

namespace opsnn {

enum class MissingData { kAllow, kRefuse };

// Refuses misaligned data for a plug-in, and a written tensor that meets any other, unless that is
// an input with exactly the same view at the same list position. Returns whether every tensor had
// its data.
bool CheckAddresses(const Call& call, MissingData missing);

}  // namespace opsnn
