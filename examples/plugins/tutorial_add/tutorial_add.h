/* z = x + y, on tensors of one shape and one dtype: fp32, fp16 or bf16. */
#ifndef TUTORIAL_ADD_H_
#define TUTORIAL_ADD_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

aclnnStatus tutorialAddGetWorkspaceSize(const aclTensor* x, const aclTensor* y, const aclTensor* z,
                                        uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus tutorialAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* TUTORIAL_ADD_H_ */
