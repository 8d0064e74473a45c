// Which formats a tensor may be labelled with. Nothing ever rearranges a tensor into a card's
// blocks, so under any label its strides say where the elements lie.
#pragma once

#include "acl/acl_base.h"
#include "engine/operator.h"

namespace opsnn {

// Clients label plain tensors by their rank.
constexpr bool IsPlainFormat(int format) {
  return format == ACL_FORMAT_ND || format == ACL_FORMAT_NCL || format == ACL_FORMAT_NCHW ||
         format == ACL_FORMAT_NCDHW;
}

// Refuses a number that is no format.
void CheckFormat(int format);

// For a format that is not plain: whether clients give it to this parameter.
bool TakesFormat(const Operator& op, const Param& param, int format);

}  // namespace opsnn
