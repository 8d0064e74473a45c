#include "registry/families.h"

namespace opsnn {

constinit const Family families::kLinearAlgebra = {"linalg", {}, {}};

}  // namespace opsnn
