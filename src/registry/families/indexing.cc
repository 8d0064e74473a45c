#include "registry/families.h"

namespace opsnn {

constinit const Family families::kIndexing = {"movement", {}, {}};

}  // namespace opsnn
