#include "registry/families.h"

namespace opsnn {

constinit const Family families::kQuantization = {"quantization", {}, {}};

}  // namespace opsnn
