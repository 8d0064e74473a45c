#include "registry/families.h"

namespace opsnn {

constinit const Family families::kResampling = {"convolution", {}, {}};

}  // namespace opsnn
