#include "registry/families.h"

namespace opsnn {

constinit const Family families::kNormalization = {"normalization"};

}  // namespace opsnn
