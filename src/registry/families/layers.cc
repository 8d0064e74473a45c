#include "registry/families.h"

namespace opsnn {

constinit const Family families::kLayers = {"layers", {}, {}};

}  // namespace opsnn
