#include "registry/families.h"

namespace opsnn {

constinit const Family families::kLosses = {"normalization", {}, {}};

}  // namespace opsnn
