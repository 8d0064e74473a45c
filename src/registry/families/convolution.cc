#include "registry/families.h"

namespace opsnn {

constinit const Family families::kConvolution = {"convolution"};

}  // namespace opsnn
