/* Headers that llama.cpp includes without calling anything in them. opsnn has none of their
 * operators, so they declare nothing. */
#ifndef OPSNN_ABSENT_H_
#define OPSNN_ABSENT_H_

#include "aclnn/aclnn_base.h"

/* Header: aclnn_ger.h */
/* Header: aclnn_grouped_matmul_v3.h */
/* Header: aclnn_logical_not.h */
/* Header: aclnn_recurrent_gated_delta_rule.h */
/* Header: aclnn_scatter.h */
/* Header: aclnn_sum.h */

#endif /* OPSNN_ABSENT_H_ */
