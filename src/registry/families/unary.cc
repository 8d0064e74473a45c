#include "registry/families.h"

namespace opsnn {

constinit const Family families::kUnary = {"elementwise", {}, {}};

}  // namespace opsnn
