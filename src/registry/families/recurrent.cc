#include "registry/families.h"

namespace opsnn {

constinit const Family families::kRecurrent = {"recurrent", {}, {}};

}  // namespace opsnn
