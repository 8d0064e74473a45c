#include "registry/families.h"

namespace opsnn {

constinit const Family families::kOrdering = {"reductions", {}, {}};

}  // namespace opsnn
