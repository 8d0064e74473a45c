#pragma once

#include "acl/acl_base.h"
#include "core/dtype.h"
#include "core/error.h"

namespace opsnn {

// Plug-ins compute in fp32, so they take the dtypes that widen to it.
inline DType PluginDType(aclDataType dtype, std::string_view argument) {
  if (dtype != ACL_FLOAT && dtype != ACL_FLOAT16 && dtype != ACL_BF16) {
    Refuse(argument, ": expected ACL_FLOAT, ACL_FLOAT16 or ACL_BF16, given ",
           static_cast<int>(dtype));
  }
  return static_cast<DType>(dtype);
}

}  // namespace opsnn
