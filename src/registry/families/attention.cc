#include "registry/families.h"

namespace opsnn {

constinit const Family families::kAttention = {"attention", {}, {}};

}  // namespace opsnn
