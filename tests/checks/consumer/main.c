/* A user's program in plain C: one Adadelta step, in place, on ordinary memory. */
#include <stdio.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_apply_adadelta.h"

static aclTensor* Describe(float* element) {
  const int64_t count = 1;
  return aclCreateTensor(&count, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, element);
}

int main(void) {
  float weight = 0, accum = 0, accum_update = 0, gradient = 2, half = 0.5f, quarter = 0.25f;
  aclTensor* state[] = {Describe(&weight), Describe(&accum), Describe(&accum_update)};
  aclScalar* lr_and_rho = aclCreateScalar(&half, ACL_FLOAT);
  uint64_t size = 0;
  aclOpExecutor* executor = NULL;
  if (aclInit(NULL) ||
      aclnnApplyAdadeltaGetWorkspaceSize(state[0], state[1], state[2], lr_and_rho, lr_and_rho,
                                         aclCreateScalar(&quarter, ACL_FLOAT), Describe(&gradient),
                                         state[0], state[1], state[2], &size, &executor) ||
      aclnnApplyAdadelta(NULL, size, executor, NULL) || aclrtSynchronizeStream(NULL)) {
    fprintf(stderr, "%s\n", aclGetRecentErrMsg());
    return 1;
  }
  printf("weight %f, expected -1/3\n", weight);
  return weight > -0.333334f && weight < -0.333333f ? 0 : 1;
}
