// Which client has loaded the library, for the few places where clients differ.
#pragma once

namespace opsnn {

// Walks the loaded libraries, which takes about a microsecond.
bool TorchNpuIsLoaded();

}  // namespace opsnn
