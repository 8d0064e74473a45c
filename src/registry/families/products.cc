#include "registry/families.h"

namespace opsnn {

constinit const Family families::kProducts = {"products"};

}  // namespace opsnn
