/* What every example needs around its operator. Valid as C and as C++. */
#ifndef OPSNN_EXAMPLES_EXAMPLE_H_
#define OPSNN_EXAMPLES_EXAMPLE_H_

#include <stdio.h>
#include <stdlib.h>

#include "acl/acl.h"
#include "aclnn/acl_meta.h"

/* NOLINTBEGIN(modernize-use-nullptr) */

static inline void Check(int status) {
  if (status == ACL_SUCCESS) return;
  fprintf(stderr, "error %d: %s\n", status, aclGetRecentErrMsg());
  exit(EXIT_FAILURE);
}

static inline aclrtStream OpenDevice(void) {
  aclrtStream stream = NULL;
  Check(aclInit(NULL));
  Check(aclrtSetDevice(0));
  Check(aclrtCreateStream(&stream));
  return stream;
}

static inline void CloseDevice(aclrtStream stream) {
  Check(aclrtDestroyStream(stream));
  Check(aclrtResetDevice(0));
  Check(aclFinalize());
}

/* A descriptor does not own its data, so the two are kept together. */
typedef struct DeviceTensor {
  aclTensor* tensor;
  void* data;
} DeviceTensor;

/* Copies `count` fp32 values to the device as a tensor of rank 1. */
static inline DeviceTensor Upload(const float* values, int64_t count) {
  const size_t bytes = count * sizeof(float);
  const int64_t stride = 1;
  DeviceTensor result;
  Check(aclrtMalloc(&result.data, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  Check(aclrtMemcpy(result.data, bytes, values, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
  result.tensor =
      aclCreateTensor(&count, 1, ACL_FLOAT, &stride, 0, ACL_FORMAT_ND, &count, 1, result.data);
  Check(result.tensor == NULL);
  return result;
}

static inline void Release(DeviceTensor owned) {
  Check(aclDestroyTensor(owned.tensor));
  Check(aclrtFree(owned.data));
}

/* The second phase of any operator: gives it the workspace that the first asked for, and waits. */
static inline void RunAndWait(aclnnStatus (*run)(void*, uint64_t, aclOpExecutor*, aclrtStream),
                              uint64_t workspace_size, aclOpExecutor* executor,
                              aclrtStream stream) {
  void* workspace = NULL;
  if (workspace_size > 0) Check(aclrtMalloc(&workspace, workspace_size, ACL_MEM_MALLOC_HUGE_FIRST));
  Check(run(workspace, workspace_size, executor, stream));
  Check(aclrtSynchronizeStream(stream));
  Check(aclrtFree(workspace));
}

/* Prints one element, and ends the program unless it is within 1e-5 of `expected`, relatively. */
static inline void Expect(const char* name, DeviceTensor result, int index, double expected) {
  float actual = 0;
  Check(aclrtMemcpy(&actual, sizeof actual, (const float*)result.data + index, sizeof actual,
                    ACL_MEMCPY_DEVICE_TO_HOST));
  printf("%s[%d] = %.7g\n", name, index, actual);
  const double error = actual / expected - 1;
  if (error > -1e-5 && error < 1e-5) return;
  fprintf(stderr, "%s[%d] should be %.7g\n", name, index, expected);
  exit(EXIT_FAILURE);
}

/* NOLINTEND(modernize-use-nullptr) */

#endif /* OPSNN_EXAMPLES_EXAMPLE_H_ */
