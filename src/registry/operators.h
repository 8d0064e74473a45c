// Operators by name.
#pragma once

#include <string_view>
#include <vector>

#include "engine/operator.h"

namespace opsnn {

std::vector<const Operator*> AllOperators();

// Refuses an unknown name.
const Operator& FindOperator(std::string_view name);

}  // namespace opsnn
