#include "registry/families.h"

namespace opsnn {

constinit const Family families::kExperts = {"experts", {}, {}};

}  // namespace opsnn
