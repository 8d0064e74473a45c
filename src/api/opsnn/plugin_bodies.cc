#include "api/opsnn/plugin_bodies.h"

namespace opsnn {

bool AdoptBodies(opsnnOperator& /*kept*/, Operator& /*op*/) { return false; }

}  // namespace opsnn
