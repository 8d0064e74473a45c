// Some operators also take complex tensors, and casts the dtypes that are only stored. Such a call
// goes to the operator's extension: a composite with its name and parameters, made from a rule of
// ops/complex/rules.h.
#pragma once

#include "engine/operator.h"

namespace opsnn {

// Those that an operator takes beyond the dtypes of its definition.
DTypeSet ExtraDTypesOf(const Operator& op);

// Makes a bound call one of the extension, if it has such a dtype.
void ExtendIfNeeded(Call& call);

}  // namespace opsnn
