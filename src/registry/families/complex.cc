#include "registry/families.h"

namespace opsnn {

constinit const Family families::kComplex = {"elementwise", {}, {}};

}  // namespace opsnn
