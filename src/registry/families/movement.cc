#include "registry/families.h"

namespace opsnn {

constinit const Family families::kMovement = {"movement"};

}  // namespace opsnn
