#include "registry/families.h"

namespace opsnn {

constinit const Family families::kReductions = {"reductions"};

}  // namespace opsnn
