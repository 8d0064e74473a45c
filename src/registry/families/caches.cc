#include "registry/families.h"

namespace opsnn {

constinit const Family families::kCaches = {"attention", {}, {}};

}  // namespace opsnn
