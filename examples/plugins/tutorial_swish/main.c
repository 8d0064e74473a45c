/* Loads the plug-in whose path is the argument, and calls its operator by name. */
#include <stdio.h>

#include "acl/acl.h"
#include "opsnn/opsnn.h"

static aclTensor* Pair(float* values) {
  const int64_t length = 2;
  return aclCreateTensor(&length, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, values);
}

int main(int argc, char** argv) {
  float x[] = {-1, 1}, y[2];
  const opsnnArgument arguments[] = {{OPSNN_TENSOR, {.tensor = Pair(x)}},
                                     {OPSNN_DOUBLE, {.number = 2}},
                                     {OPSNN_TENSOR, {.tensor = Pair(y)}}};

  uint64_t size = 0;
  aclOpExecutor* executor = NULL;
  const int failed = opsnnLoadPlugin(argc > 1 ? argv[1] : "./libtutorial_swish.so") ||
                     opsnnGetWorkspaceSize("TutorialSwish", arguments, 3, &size, &executor) ||
                     opsnnRun(NULL, size, executor, NULL) || aclrtSynchronizeStream(NULL);
  if (failed) {
    fprintf(stderr, "%s\n", aclGetRecentErrMsg());
  } else {
    printf("y = %.4f %.4f\n", y[0], y[1]);
  }

  aclDestroyTensor(arguments[0].value.tensor);
  aclDestroyTensor(arguments[2].value.tensor);
  return failed;
}
