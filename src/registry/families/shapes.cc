#include "registry/families.h"

namespace opsnn {

constinit const Family families::kShapes = {"movement", {}, {}};

}  // namespace opsnn
