#include "registry/families.h"

namespace opsnn {

constinit const Family families::kBinary = {"elementwise", {}, {}};

}  // namespace opsnn
