// Operators by name: the built-in ones, then those of plug-ins.
#pragma once

#include <string_view>
#include <vector>

#include "engine/operator.h"

namespace opsnn {

// These two load the plug-ins that OPSNN_PLUGINS lists, once they need them.
std::vector<const Operator*> AllOperators();
// Refuses an unknown name, and suggests the nearest.
const Operator& FindOperator(std::string_view name);

std::string_view FamilyOf(const Operator& op);

// Refuses a name that is taken. The operator must live for good.
void AddOperator(const Operator& op);

// `argument` names the source of the path in messages.
void LoadPlugin(std::string_view path, std::string_view argument);

}  // namespace opsnn
