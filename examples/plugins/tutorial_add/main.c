/* Calls the plug-in like any aclnn operator. Linking it is enough to register it. */
#include <stdio.h>

#include "acl/acl.h"
#include "tutorial_add.h"

int main(void) {
  const int64_t length = 3;
  float data[3][3] = {{1, 2, 3}, {10, 20, 30}};
  aclTensor* tensors[3];
  for (int i = 0; i < 3; ++i) {
    tensors[i] = aclCreateTensor(&length, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, data[i]);
  }

  uint64_t workspace_size = 0;
  aclOpExecutor* executor = NULL;
  if (tutorialAddGetWorkspaceSize(tensors[0], tensors[1], tensors[2], &workspace_size, &executor) ||
      tutorialAdd(NULL, workspace_size, executor, NULL) || aclrtSynchronizeStream(NULL)) {
    fprintf(stderr, "%s\n", aclGetRecentErrMsg());
    return 1;
  }
  printf("z = %g %g %g\n", data[2][0], data[2][1], data[2][2]);

  for (int i = 0; i < 3; ++i) aclDestroyTensor(tensors[i]);
  return 0;
}
