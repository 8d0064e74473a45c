#include "registry/families.h"

namespace opsnn {

constinit const Family families::kRandom = {"movement", {}, {}};

}  // namespace opsnn
